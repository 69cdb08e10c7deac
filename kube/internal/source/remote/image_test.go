package remote

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
)

func wantImage(t *testing.T, s *Session, image string, access Access, want ImageAnswer) {
	t.Helper()
	ref, err := name.ParseReference(image)
	if err != nil {
		t.Fatal(err)
	}
	if got := s.FindImage(t.Context(), ref, []Access{access}); got != want {
		t.Errorf("%s: got answer %d, want %d", image, got, want)
	}
}

func TestFindImage(t *testing.T) {
	server := start(t, private)
	digest := server.Push("shop", "1.0", remotetest.Layer{Data: []byte("a")})
	s, shop := session(t, server), server.Host+"/shop"
	wantImage(t, s, shop+":1.0", login, ImageFound)
	wantImage(t, s, shop+":any@"+digest, login, ImageFound)
	if pulls := count(server, http.MethodGet, "/manifests/"); pulls > 0 {
		t.Errorf("images that exist cost %d pulls", pulls)
	}
	wantImage(t, s, shop+":1.O", login, ImageMissing)
	wantImage(t, s, shop, login, ImageMissing)
	wantImage(t, s, shop+":1.0@sha256:"+strings.Repeat("0", 64), login, ImageMissing)
	wantImage(t, s, shop+"s:1.0", login, ImageMissing)
	wantImage(t, s, shop+":1.O", Access{}, ImageRefused)
	wantImage(t, session(t), shop+":1.0", login, ImageOffLimits)
	wantImage(t, Offline(), shop+":1.0", login, ImageOffLimits)
}

func TestOnlyARegistrysOwnWordMakesAnImageMissing(t *testing.T) {
	for _, c := range []struct {
		status int
		code   string
		want   ImageAnswer
	}{
		{http.StatusNotFound, "NOT_FOUND", ImageMissing},
		{http.StatusNotFound, "", ImageRefused},
		{http.StatusForbidden, "DENIED", ImageRefused},
		{http.StatusForbidden, "NAME_UNKNOWN", ImageRefused},
		{http.StatusTooManyRequests, "", ImageRateLimited},
		{http.StatusBadGateway, "", ImageUnanswered},
	} {
		t.Run(fmt.Sprint(c.status, c.code), func(t *testing.T) {
			server := start(t, remotetest.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path == "/v2/" {
					return false
				}
				w.WriteHeader(c.status)
				_, _ = fmt.Fprintf(w, `{"errors": [{"code": %q}]}`, c.code)
				return true
			}})
			wantImage(t, session(t, server), server.Host+"/shop:1.0", Access{}, c.want)
		})
	}
}
