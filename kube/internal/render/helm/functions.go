package helm

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/job"
)

// volatile are the template functions whose results differ from call to call.
var volatile = []string{
	"ago", "bcrypt", "encryptAES", "genCA", "genCAWithKey", "genPrivateKey", "genSelfSignedCert",
	"genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey", "htpasswd", "randAlpha",
	"randAlphaNum", "randAscii", "randBytes", "randNumeric", "shuffle", "uuidv4",
}

// functions are the template functions that reach outside the chart, and a record of their use.
type functions struct {
	// served, unless it is nil, holds the APIs that lookup can ask. Helm fails on any other.
	served common.VersionSet
	host   Host
	varied bool
	// dnsLookups says that the controller would answer getHostByName.
	dnsLookups bool
	// err is that of a function, which the engine would flatten to text.
	err error
}

func (f *functions) overrides() template.FuncMap {
	funcs := template.FuncMap{"lookup": f.lookup, "now": f.now, "randInt": f.randInt, "keys": sortedKeys, "values": sortedValues}
	if f.dnsLookups {
		funcs["getHostByName"] = f.getHostByName
	}
	originals := sprig.TxtFuncMap()
	for _, name := range volatile {
		original := reflect.ValueOf(originals[name])
		funcs[name] = reflect.MakeFunc(original.Type(), func(args []reflect.Value) []reflect.Value {
			f.varied = true
			return original.Call(args)
		}).Interface()
	}
	return funcs
}

func (f *functions) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	object := map[string]any{}
	data, err := f.host.Lookup(job.ObjectID{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name})
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &object)
	}
	if err != nil {
		f.err = err
	} else if f.served != nil && !f.served.Has(apiVersion) {
		err = fmt.Errorf("the cluster does not serve %s, so ask .Capabilities.APIVersions.Has first", apiVersion)
	}
	return object, err
}

// getHostByName resolves nothing: a template could put a secret into the name, and the controller may get another answer.
func (f *functions) getHostByName(string) (string, error) {
	f.err = fault.Unverifiedf("the chart calls getHostByName, which helm-controller answers under AllowDNSLookups and preflux does not")
	return "", f.err
}

// now runs ahead by the same number of every unit, so that two renders differ however a chart formats it.
func (f *functions) now() time.Time {
	f.varied = true
	const cycle = 199 // A time.Duration holds 292 years.
	n := f.host.Serial % cycle
	return time.Now().AddDate(n, n, n).Add(time.Duration(n) * (time.Hour + time.Minute + time.Second))
}

// randInt differs between successive renders, where chance might give a small range's number twice.
func (f *functions) randInt(low, high int) int {
	f.varied = true
	return low + f.host.Serial%(high-low)
}

// sortedKeys is "keys" in one of the orders that it may have, so that the same inputs give the same plan.
func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func sortedValues(dict map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}
