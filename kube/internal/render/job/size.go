package job

import "slices"

// Size returns about how many bytes an output holds.
func (o *Output) Size() int64 {
	const overhead = 256
	size := overhead * (1 + len(o.Reads))
	for _, object := range slices.Concat(o.Objects, o.Hooks, o.CRDs) {
		size += overhead + len(object.JSON)
	}
	return int64(size)
}
