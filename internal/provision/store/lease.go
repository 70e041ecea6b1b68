package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
)

const (
	defaultLease = 30 * time.Second
	// longestLease bounds the wait for a holder that claims more.
	longestLease = 10 * time.Minute
	// beatsPerLease lets several renewals fail before the lock does.
	beatsPerLease = 6
	writeTimeout  = time.Minute
	mostConflicts = 10
)

var errConflict = errors.New("something else keeps changing it; run the command again")

// shelf is a remote place that can replace a record and its lock together, if neither has changed.
type shelf interface {
	load(ctx context.Context, name string) (slot, error)
	list(ctx context.Context) ([]string, error)
}

// slot is what a shelf held under one name. Either part may be nil.
type slot struct {
	data, lock []byte
	// replace returns errConflict if the slot has changed since it was loaded.
	replace func(ctx context.Context, data, lock []byte) error
}

// lease is a lock as it is stored. Its holder keeps raising Beat, so no two clocks need agree.
type lease struct {
	Holder
	ID           string `json:"id"`
	Beat         int    `json:"beat"`
	Milliseconds int64  `json:"milliseconds"`
}

// parseLease takes a lock that it cannot read for a stranger's, which expires like any other.
func parseLease(lock []byte) (l lease) {
	if json.Unmarshal(lock, &l) != nil {
		return lease{}
	}
	return l
}

// leased makes a backend of a shelf.
type leased struct {
	shelf
	term    time.Duration
	waiting func(Holder)
}

func (l leased) read(ctx context.Context, name string) ([]byte, error) {
	current, err := l.load(ctx, name)
	return current.data, err
}

func (l leased) lock(ctx context.Context, name string, holder Holder, lost func(error)) (claim, []byte, error) {
	c := &leaseClaim{leased: l, name: name, lost: lost, base: context.WithoutCancel(ctx)}
	c.lease = lease{Holder: holder, ID: uuid.NewString(), Milliseconds: l.term.Milliseconds()}
	for range mostConflicts {
		current, err := c.awaitFree(ctx)
		if err != nil {
			return nil, nil, err
		}
		began := time.Now()
		if err = current.replace(ctx, current.data, c.nextBeat()); err == nil {
			c.data = current.data
			c.startBeating(began)
			return c, current.data, nil
		}
		if !errors.Is(err, errConflict) {
			return nil, nil, err
		}
	}
	return nil, nil, errConflict
}

type leaseClaim struct {
	leased
	name string
	lost func(error)
	// base outlasts the caller's context, so that an interrupted run can still save and unlock.
	base        context.Context
	stopBeating func()
	expiry      *time.Timer

	mu    sync.Mutex
	lease lease
	// data is what the slot must still hold, unless a write that got no answer left one of unanswered.
	data       []byte
	unanswered [][]byte
}

// awaitFree returns a slot with no lock, or with one that has not changed for its whole term.
func (c *leaseClaim) awaitFree(ctx context.Context) (slot, error) {
	first, err := c.load(ctx, c.name)
	other := parseLease(first.lock)
	// The lock is our own if a write went through and its answer was lost.
	if err != nil || first.lock == nil || other.ID == c.lease.ID {
		return first, err
	}
	if c.waiting != nil {
		c.waiting(other.Holder)
	}
	term := c.term
	if other.Milliseconds > 0 {
		term = time.Duration(min(other.Milliseconds, longestLease.Milliseconds())) * time.Millisecond
	}
	for deadline := time.Now().Add(term); ; {
		select {
		case <-ctx.Done():
			return slot{}, fmt.Errorf("waiting for the lock of %s: %w", other.Holder, context.Cause(ctx))
		case <-time.After(min(term/beatsPerLease, time.Second)):
		}
		expired := time.Now().After(deadline)
		current, err := c.load(ctx, c.name)
		switch {
		case err != nil || current.lock == nil:
			return current, err
		case !bytes.Equal(current.lock, first.lock):
			return slot{}, &LockedError{parseLease(current.lock).Holder}
		case expired:
			return current, nil
		}
	}
}

func (c *leaseClaim) nextBeat() []byte {
	c.lease.Beat++
	lock, _ := json.Marshal(c.lease) // text, numbers and the present time always encode
	return lock
}

// safeFor is how long after a renewal began no one else can have the lock, less a beat in which to stop work.
func (c *leaseClaim) safeFor(began time.Time) time.Duration {
	return c.term - c.term/beatsPerLease - time.Since(began)
}

func (c *leaseClaim) startBeating(began time.Time) {
	c.expiry = time.AfterFunc(c.safeFor(began), func() {
		c.lost(fmt.Errorf("%w: it could not be renewed in time; check the connection, and run the command again", ErrLockLost))
	})
	ctx, cancel := context.WithCancel(c.base)
	var beating sync.WaitGroup
	c.stopBeating = func() { cancel(); beating.Wait() }
	beating.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(c.term / beatsPerLease):
			}
			if errors.Is(c.renew(ctx), ErrLockLost) {
				return
			}
		}
	})
}

func (c *leaseClaim) renew(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, c.term/2)
	defer cancel()
	return c.whileHeld(ctx, func(current slot) error { return current.replace(ctx, current.data, c.nextBeat()) })
}

func (c *leaseClaim) write(_ context.Context, data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(c.base, writeTimeout)
	defer cancel()
	c.unanswered = append(c.unanswered, data)
	err := c.whileHeld(ctx, func(current slot) error { return current.replace(ctx, data, c.nextBeat()) })
	if err == nil {
		c.data, c.unanswered = data, nil
	}
	return err
}

// whileHeld calls replace with a slot that is as this claim left it, again after each conflict.
func (c *leaseClaim) whileHeld(ctx context.Context, replace func(slot) error) error {
	for range mostConflicts {
		began := time.Now()
		current, err := c.load(ctx, c.name)
		if err != nil {
			return err
		}
		if err = c.check(current); err != nil {
			c.lost(err)
			return err
		}
		if err = replace(current); err == nil {
			c.expiry.Reset(c.safeFor(began))
		}
		if !errors.Is(err, errConflict) {
			return err
		}
	}
	return errConflict
}

func (c *leaseClaim) check(current slot) error {
	if other := parseLease(current.lock); current.lock != nil && other.ID != c.lease.ID {
		return fmt.Errorf("%w to %s; let that finish, and run the command again", ErrLockLost, other.Holder)
	}
	for _, ours := range append([][]byte{c.data}, c.unanswered...) {
		if current.lock != nil && bytes.Equal(current.data, ours) {
			return nil
		}
	}
	return errChanged
}

func (c *leaseClaim) release() error {
	c.stopBeating()
	c.expiry.Stop()
	ctx, cancel := context.WithTimeout(c.base, max(c.term/2, 5*time.Second))
	defer cancel()
	err := errConflict
	for i := 0; i < mostConflicts && errors.Is(err, errConflict); i++ {
		var current slot
		if current, err = c.load(ctx, c.name); err == nil && parseLease(current.lock).ID == c.lease.ID {
			err = current.replace(ctx, current.data, nil)
		}
	}
	if err != nil {
		return fmt.Errorf("unlocking it, which the next command does after %v: %w", c.term, err)
	}
	return nil
}
