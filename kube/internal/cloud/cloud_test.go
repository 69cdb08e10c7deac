package cloud_test

import (
	"testing"
	"time"

	"github.com/preflux/preflux/kube/internal/cloud"
	"github.com/preflux/preflux/kube/internal/cloud/cloudtest"
)

func TestARegistrysLoginIsKeptUntilItExpires(t *testing.T) {
	for provider, host := range cloudtest.Registries {
		for lifetime, kept := range map[time.Duration]bool{time.Hour: true, -time.Minute: false} {
			played := &cloudtest.Cloud{Lifetime: lifetime}
			id := played.Serve(t, cloud.New())
			var passwords [2]string
			for i := range passwords {
				login, err := id.Registry(t.Context(), provider, host)
				if err != nil || login.Username == "" || !played.Issued(login.Password) {
					t.Fatalf("%s gives the login %v, %v", provider, login, err)
				}
				passwords[i] = login.Password
			}
			if (passwords[0] == passwords[1]) != kept {
				t.Errorf("with a lifetime of %s, %s gives %q", lifetime, provider, passwords)
			}
		}
	}
}

func TestACloudsTokenGoesOnlyToItsOwnRegistries(t *testing.T) {
	id := new(cloudtest.Cloud).Serve(t, cloud.New())
	for provider, host := range cloudtest.Registries {
		if err := id.CheckRegistry(provider, host); err != nil {
			t.Errorf("%s: %v", host, err)
		}
		other := host + ".example.com"
		if login, err := id.Registry(t.Context(), provider, other); err == nil || id.CheckRegistry(provider, other) == nil {
			t.Errorf("%s gives %s the login %v", provider, other, login)
		}
	}
}
