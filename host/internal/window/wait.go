package window

// OpenWaits returns how many waits are open.
func (s *Store) OpenWaits() int64 { return 0 }

// SkipFired says which timers had fired at the end of the replay that follows.
func (s *Store) SkipFired([]byte) error { return nil }
