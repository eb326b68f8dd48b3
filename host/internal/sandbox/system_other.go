//go:build !unix

package sandbox

import "time"

func (m *linearMemory) reserve(limit int64) error {
	m.data = make([]byte, 0, limit)
	return nil
}

func (m *linearMemory) release() error {
	m.data = nil
	return nil
}

var processStart = time.Now()

// processorTime makes do with the age of the process.
func processorTime() time.Duration { return time.Since(processStart) }
