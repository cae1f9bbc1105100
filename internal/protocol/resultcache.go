package protocol

import "container/list"

// cachedOverhead is about what a cached result takes besides its bytes.
const cachedOverhead = 160

// Location names a record of the log.
type Location struct {
	Partition int32
	Offset    int64
}

// resultCache holds the most recently used results, up to a number of bytes. They go by
// their records, which never change, so nothing but a new log makes one wrong.
type resultCache struct {
	bytes, limit int
	byLocation   map[Location]*list.Element
	// order has the most recent cachedResult in front.
	order list.List
}

type cachedResult struct {
	at     Location
	result string
}

func (c *resultCache) get(at Location) (result string, found bool) {
	e, found := c.byLocation[at]
	if !found {
		return "", false
	}
	c.order.MoveToFront(e)
	return e.Value.(*cachedResult).result, true
}

func (c *resultCache) put(at Location, result string) {
	size := cachedOverhead + len(result)
	if _, found := c.get(at); found || size > c.limit {
		return
	}
	for c.bytes += size; c.bytes > c.limit; {
		oldest := c.order.Remove(c.order.Back()).(*cachedResult)
		delete(c.byLocation, oldest.at)
		c.bytes -= cachedOverhead + len(oldest.result)
	}
	if c.byLocation == nil {
		c.byLocation = map[Location]*list.Element{}
	}
	c.byLocation[at] = c.order.PushFront(&cachedResult{at, result})
}
