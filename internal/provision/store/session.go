package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
)

var errEnded = errors.New("the session has ended")

// Session is one run's hold on a cluster's Record. It is safe for concurrent use.
type Session struct {
	store *Store
	name  string
	ctx   context.Context
	end   context.CancelCauseFunc

	mu sync.Mutex
	// claim is nil in a preview.
	claim claim
	// data is the Record, encoded so that no caller shares its memory.
	data []byte
	// unsaved is set while the store may hold something other than data.
	unsaved         bool
	deleted, closed bool
}

func (s *Store) newSession(ctx context.Context, name string) *Session {
	session := &Session{store: s, name: name}
	session.ctx, session.end = context.WithCancelCause(ctx)
	return session
}

func (s *Session) start(stored []byte) (_ *Session, err error) {
	record := newRecord()
	if s.unsaved = stored == nil; !s.unsaved {
		record, err = decode(stored)
	}
	if err == nil {
		s.data, err = encode(record)
	}
	if err != nil {
		return nil, errors.Join(s.store.explain(s.name, err), s.Close())
	}
	return s, nil
}

// Context ends with the context that started the session, on Close, or with ErrLockLost as its cause.
// The lock outlasts the first of these, so that an interrupted run can still save what it did.
func (s *Session) Context() context.Context { return s.ctx }

// Record returns a copy of the Record as last updated.
func (s *Session) Record() *Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record()
}

func (s *Session) record() *Record {
	record, err := decode(s.data)
	if err != nil {
		panic(fmt.Sprintf("a record that was checked cannot be decoded: %v", err))
	}
	return record
}

// Update lets change edit a copy of the Record, and saves it if it differs. After an error the Record is as before.
// A write is finished even if ctx has ended. change must not call the Session.
func (s *Session) Update(ctx context.Context, change func(*Record)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.deleted {
		return s.store.explain(s.name, errEnded)
	}
	record := s.record()
	uid := record.UID
	change(record)
	record.Format, record.UID = format, uid
	data, err := encode(record)
	if err == nil {
		_, err = decode(data)
	}
	if err == nil && (s.unsaved || !bytes.Equal(data, s.data)) {
		err = s.write(ctx, data)
	}
	if err == nil {
		s.data = data
	}
	return s.store.explain(s.name, err)
}

// Delete removes the Record. The Session must still be closed.
func (s *Session) Delete(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return s.store.explain(s.name, errEnded)
	}
	err := s.write(ctx, nil)
	s.deleted = s.deleted || err == nil
	return s.store.explain(s.name, err)
}

func (s *Session) write(ctx context.Context, data []byte) error {
	if s.claim == nil {
		return nil
	}
	err := s.claim.write(ctx, data)
	s.unsaved = err != nil
	return err
}

// Close gives up the lock. A second call does nothing.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(errEnded)
	wasClosed := s.closed
	if s.closed = true; wasClosed || s.claim == nil {
		return nil
	}
	return s.store.explain(s.name, s.claim.release())
}

// String keeps the Record out of messages.
func (s *Session) String() string { return "(session of " + s.name + ")" }

// GoString does the same for %#v.
func (s *Session) GoString() string { return s.String() }
