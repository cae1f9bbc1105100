package record

// HomePartition returns the partition that takes every record about an ID, on a
// topic with this many partitions. It is where Kafka's Java client, and so Camel,
// puts that key.
func HomePartition(id string, partitions int32) int32 {
	if partitions <= 1 {
		return 0
	}
	return int32(murmur2(id)&0x7fffffff) % partitions
}

// murmur2 is 32-bit MurmurHash2 with Kafka's seed.
func murmur2(key string) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995

	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := littleEndian(key[:4]) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if key != "" {
		hash = (hash ^ littleEndian(key)) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}

func littleEndian(upToFourBytes string) (word uint32) {
	for i := range len(upToFourBytes) {
		word |= uint32(upToFourBytes[i]) << (8 * i)
	}
	return word
}
