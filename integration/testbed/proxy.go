package testbed

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"slices"
)

// Admit sees a request or a reply, without its length. It may hold it up, and ends the connection by returning false.
type Admit func(frame []byte) bool

// StartProxy stands in front of a broker, for [Options.Advertise], until its listener is closed.
// It calls connected once for each connection.
func StartProxy(broker string, connected func() (request, reply Admit)) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			request, reply := connected()
			go forward(client, broker, request, reply)
		}
	}()
	return listener, nil
}

func forward(client net.Conn, brokerAddr string, request, reply Admit) {
	defer client.Close()
	broker, err := net.Dial("tcp", brokerAddr)
	if err != nil {
		return
	}
	defer broker.Close()
	go func() {
		defer broker.Close()
		copyFrames(client, broker, request)
	}()
	copyFrames(broker, client, reply)
}

const sizePrefix = 4

// copyFrames goes on until a frame may not pass, or either side fails.
func copyFrames(from io.Reader, to io.Writer, admit Admit) {
	source := bufio.NewReaderSize(from, 64<<10)
	var frame []byte
	for {
		prefix, err := source.Peek(sizePrefix)
		if err != nil {
			return
		}
		size := sizePrefix + int(binary.BigEndian.Uint32(prefix))
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(source, frame); err != nil || !admit(frame[sizePrefix:]) {
			return
		}
		if _, err := to.Write(frame); err != nil {
			return
		}
	}
}
