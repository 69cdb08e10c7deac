// Package memo remembers results: a bounded [Cache] for long, and a [Group] for one task.
package memo

import (
	"container/list"
	"sync"
)

// A Cache keeps the most recently used values, up to a total weight.
// It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu             sync.Mutex
	capacity, room int64
	byKey          map[K]*list.Element
	byUse          list.List // of *item, the most recent first
	sweeps         int
}

type item[K, V any] struct {
	key    K
	value  V
	weight int64
	// usedAt is the number of sweeps before its last use.
	usedAt int
}

// NewCache returns an empty cache for values that weigh at most capacity together.
func NewCache[K comparable, V any](capacity int64) *Cache[K, V] {
	return &Cache[K, V]{capacity: capacity, room: capacity, byKey: map[K]*list.Element{}}
}

// Get returns the value of key, if it is still there.
func (c *Cache[K, V]) Get(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, ok := c.byKey[key]
	if !ok {
		return value, false
	}
	c.byUse.MoveToFront(element)
	found := element.Value.(*item[K, V])
	found.usedAt = c.sweeps
	return found.value, true
}

// Add stores a value, unless the key has one or the value alone is too heavy.
func (c *Cache[K, V]) Add(key K, value V, weight int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.byKey[key]; ok || weight > c.capacity {
		return
	}
	c.byKey[key] = c.byUse.PushFront(&item[K, V]{key, value, weight, c.sweeps})
	for c.room -= weight; c.room < 0; {
		c.dropOldest()
	}
}

// Sweep drops the values that have not been used since the sweep before.
func (c *Cache[K, V]) Sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.byUse.Len() > 0 && c.byUse.Back().Value.(*item[K, V]).usedAt < c.sweeps {
		c.dropOldest()
	}
	c.sweeps++
}

func (c *Cache[K, V]) dropOldest() {
	oldest := c.byUse.Remove(c.byUse.Back()).(*item[K, V])
	delete(c.byKey, oldest.key)
	c.room += oldest.weight
}
