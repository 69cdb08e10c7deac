package githubtest

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"
)

// A Fault answers a request in place of the server, which is next.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Inject has choose pick a fault, or nil, for each request to the API or to Git.
// It is called for one request at a time, and must not call the server. Nil ends the faults.
func (s *Server) Inject(choose func(*http.Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = choose
}

// OneIn fails one request in n, with [Unavailable], [LostAnswer] or [Disconnect].
func OneIn(n int, seed uint64) func(*http.Request) Fault {
	random := rand.New(rand.NewPCG(seed, 0))
	faults := []Fault{Unavailable, LostAnswer, Disconnect}
	return func(*http.Request) Fault {
		if random.IntN(n) != 0 {
			return nil
		}
		return faults[random.IntN(len(faults))]
	}
}

// Unavailable answers 503 and does nothing.
func Unavailable(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	respond(w, http.StatusServiceUnavailable, "Service Unavailable")
}

// LostAnswer does what was asked, and answers 502.
func LostAnswer(w http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	respond(w, http.StatusBadGateway, "Server Error")
}

// Disconnect does what was asked, and closes the connection.
func Disconnect(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// SecondaryLimit answers with the status, 403 or 429, and asks for a pause.
func SecondaryLimit(status, seconds int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
		respond(w, status, "You have exceeded a secondary rate limit.")
	}
}

// PrimaryLimit answers with the status, 403 or 429, that no request is left until reset.
func PrimaryLimit(status int, reset time.Time) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("X-RateLimit-Remaining", "0")
		w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(reset.Unix(), 10))
		respond(w, status, "API rate limit exceeded for installation.")
	}
}
