package azsim

import (
	"context"
	"reflect"
	"slices"
)

// watcher hands changes to a hook in order, without holding up the writes that make them.
type watcher struct {
	// look compares the state with what it last saw, and returns the calls of the hook that are due.
	look func() []func()
	due  []func() // guarded by mu
	wake chan struct{}
}

// WatchMachines tells hook of each machine that exists, and then of each that is
// created, stopped, started or deleted. Calls come in order on one goroutine, once
// the write has landed. Azure does not wait for them, so hook may be slow, and may
// call the Server. stop, which hook must not call, waits for the calls that are due.
func (s *Server) WatchMachines(hook func(MachineEvent)) (stop func()) {
	var seen []Machine
	return s.watch(func() (calls []func()) {
		now := s.machines()
		for _, event := range machineEvents(seen, now) {
			calls = append(calls, func() { hook(event) })
		}
		seen = now
		return calls
	})
}

// WatchForwarding gives hook the present Forwarding, and then each one that differs
// from the last. It calls hook as WatchMachines does.
func (s *Server) WatchForwarding(hook func(Forwarding)) (stop func()) {
	var seen *Forwarding
	return s.watch(func() []func() {
		now := s.forwarding()
		if seen != nil && reflect.DeepEqual(*seen, now) {
			return nil
		}
		seen = &now
		return []func(){func() { hook(now) }}
	})
}

func (s *Server) watch(look func() []func()) (stop func()) {
	w := &watcher{look: look, wake: make(chan struct{}, 1)}
	watching, cancel := context.WithCancel(s.closing)
	done := make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers = append(s.watchers, w)
	s.publish()
	s.background.Go(func() {
		defer close(done)
		for watching.Err() == nil {
			select {
			case <-w.wake:
			case <-watching.Done():
			}
			s.deliver(w)
		}
		s.deliver(w)
	})
	return func() {
		s.mu.Lock()
		s.watchers = slices.DeleteFunc(s.watchers, func(other *watcher) bool { return other == w })
		s.mu.Unlock()
		cancel()
		<-done
	}
}

func (s *Server) deliver(w *watcher) {
	s.mu.Lock()
	due := w.due
	w.due = nil
	s.mu.Unlock()
	for _, call := range due {
		if s.closing.Err() == nil {
			call()
		}
	}
}

// publish follows anything that may have changed what is in force. The caller holds mu.
func (s *Server) publish() {
	for _, w := range s.watchers {
		w.due = append(w.due, w.look()...)
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}
