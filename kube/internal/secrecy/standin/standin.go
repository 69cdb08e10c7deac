// Package standin makes the values that take the place of secrets in a second
// render. Whatever differs between that render and the real one is derived
// from a secret.
package standin

import (
	"encoding/base64"
	"strconv"
	"strings"
)

// Withheld takes the place of any secret that some code may not have. Unlike the
// other stand-ins, it tells nothing of the secret's type or length. It fits any name.
const Withheld = "xv4mw9cj7rbh2ndp"

// Text returns a stand-in that YAML reads as the same type as secret. It is
// one byte longer, and differs at every position, counted from either end and
// in either case, so that no slice or length of the two is the same.
func Text(secret string) string {
	switch strings.ToLower(secret) {
	case "true":
		return "false"
	case "false":
		return "true"
	}
	// None of these letters starts a YAML keyword or belongs to a number.
	alphabet := "qzk"
	if _, err := strconv.ParseFloat(secret, 64); err == nil {
		alphabet = "123"
	}
	lower := []byte(secret)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c + 'a' - 'A'
		}
	}
	out := make([]byte, len(lower)+1)
	for i := range out {
		aligned := string(lower[max(i-1, 0):min(i+1, len(lower))])
		out[i] = alphabet[strings.IndexFunc(alphabet, func(r rune) bool {
			return strings.IndexByte(aligned, byte(r)) < 0
		})]
	}
	return string(out)
}

// Base64 returns the encoded stand-in of what secret encodes. If secret is not base64, it is [Text].
func Base64(secret string) string {
	plain, err := base64.StdEncoding.DecodeString(secret)
	if err != nil {
		return Text(secret)
	}
	return base64.StdEncoding.EncodeToString([]byte(Text(string(plain))))
}

// Value returns a copy of a decoded JSON or YAML value with a stand-in for
// every leaf. Keys and nulls stay.
func Value(secret any) any {
	switch v := secret.(type) {
	case map[string]any:
		out := make(map[string]any, len(v))
		for key, child := range v {
			out[key] = Value(child)
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, child := range v {
			out[i] = Value(child)
		}
		return out
	case string:
		return Text(v)
	case []byte:
		return []byte(Text(string(v)))
	case bool:
		return !v
	case int:
		return int(integer(strconv.Itoa(v)))
	case int64:
		return integer(strconv.FormatInt(v, 10))
	case float64:
		return float64(integer(strconv.FormatFloat(v, 'f', -1, 64)))
	default:
		return v
	}
}

// integer returns the stand-in of a number, cut to fit an int64.
func integer(number string) int64 {
	digits := Text(number)
	n, _ := strconv.ParseInt(digits[:min(len(digits), 18)], 10, 64) // Text gives only digits for a number.
	return n
}
