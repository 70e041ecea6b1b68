package store

import "context"

// HostKey returns the SSH key that was recorded for an address:port.
func (s *Session) HostKey(address string) (string, bool) {
	key, known := s.Record().HostKeys[address]
	return key, known
}

// RecordHostKey keeps one for later runs.
func (s *Session) RecordHostKey(ctx context.Context, address, key string) error {
	return s.Update(ctx, func(record *Record) { record.HostKeys[address] = key })
}
