//go:build !linux

package diskwindow

func allocate(size int) (memory []byte, free func()) {
	return make([]byte, size), func() {}
}
