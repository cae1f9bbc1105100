package commitmeta

import "fmt"

// Transaction names the one in which an offset was committed. Only where each has an epoch of its own is that unique.
type Transaction struct {
	ProducerID int64
	Epoch      int16
}

const transactionField = " transaction="

// Field returns the text to append to the commit's metadata.
func (t Transaction) Field() string {
	return fmt.Sprintf("%s%d/%d", transactionField, t.ProducerID, t.Epoch)
}

// ParseTransaction reports false if the field is missing or damaged.
func ParseTransaction(text *string) (t Transaction, ok bool) {
	_, err := fmt.Sscanf(fieldOf(text, transactionField), "%d/%d", &t.ProducerID, &t.Epoch)
	return t, err == nil
}
