// Package queue has a heap and a list that allocate nothing for each item, as
// the ones in package container do.
package queue

// Heap is a priority queue whose least item is at index 0.
type Heap[T interface{ Before(T) bool }] []T

// Push adds an item.
func (h *Heap[T]) Push(item T) {
	s := append(*h, item)
	for i := len(s) - 1; i > 0 && s[i].Before(s[(i-1)/2]); i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
	*h = s
}

// Pop removes and returns the least item.
func (h *Heap[T]) Pop() T {
	var zero T
	s, n := *h, len(*h)-1
	least := s[0]
	s[0] = s[n]
	s[n] = zero
	for i := 0; 2*i+1 < n; {
		child := 2*i + 1
		if child+1 < n && s[child+1].Before(s[child]) {
			child++
		}
		if !s[child].Before(s[i]) {
			break
		}
		s[i], s[child] = s[child], s[i]
		i = child
	}
	*h = s[:n]
	return least
}

// Link is an item's place in a List. The item holds it, and sets Item.
type Link[T any] struct {
	Item       T
	list       *List[T]
	prev, next *Link[T]
}

// List keeps items in the order in which they were last pushed.
type List[T any] struct {
	first, last *Link[T]
	len         int
}

// Len returns the number of items.
func (l *List[T]) Len() int { return l.len }

// First returns the oldest link, or nil.
func (l *List[T]) First() *Link[T] { return l.first }

// Next returns the link after k, or nil.
func (k *Link[T]) Next() *Link[T] { return k.next }

// Push puts k at the end, and takes it from wherever it was.
func (l *List[T]) Push(k *Link[T]) {
	k.Remove()
	if k.list, k.prev = l, l.last; l.last == nil {
		l.first = k
	} else {
		l.last.next = k
	}
	l.last = k
	l.len++
}

// Remove takes k out of its list, if it is in one.
func (k *Link[T]) Remove() {
	l := k.list
	if l == nil {
		return
	}
	if k.prev == nil {
		l.first = k.next
	} else {
		k.prev.next = k.next
	}
	if k.next == nil {
		l.last = k.prev
	} else {
		k.next.prev = k.prev
	}
	l.len--
	k.list, k.prev, k.next = nil, nil, nil
}
