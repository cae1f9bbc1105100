package repository

import (
	"fmt"
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/seenlog/seenlog/internal/window"
)

const (
	mebibyte = 1 << 20
	// residentBytes is what an ID may cost with the garbage that Go lets grow beside it.
	residentBytes = 80
)

// memoryLimit returns the lesser of the container's and the machine's memory, in bytes.
func memoryLimit() int64 {
	limit := uint64(math.MaxInt64)
	for _, provider := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if bytes, err := provider(); err == nil {
			limit = min(limit, bytes)
		}
	}
	return int64(limit)
}

// checkCapacity refuses a cache that would kill the process, at once or as it fills.
func (c Config) checkCapacity(limit int64) error {
	if c.Capacity < 1 || c.Capacity > maxCapacity {
		return fmt.Errorf("a capacity of %d is not from 1 to %d", c.Capacity, maxCapacity)
	}
	needed := window.Bytes(c.Capacity)
	if needed > limit/10*9 {
		return fmt.Errorf("a capacity of %d needs %d MiB, and this machine or container has %d MiB; about %d IDs would fit with room to run",
			c.Capacity, needed/mebibyte, limit/mebibyte, limit/residentBytes)
	}
	if 2*needed >= limit {
		c.Logger.Warn().Int("capacity", c.Capacity).Int64("cache_mib", needed/mebibyte).Int64("memory_mib", limit/mebibyte).
			Msg("the cache takes over half of the memory, and Go lets garbage grow as large; set GOMEMLIMIT or lower the capacity")
	}
	return nil
}
