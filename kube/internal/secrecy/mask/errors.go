package mask

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/preflux/preflux/kube/internal/diff"
)

const withheld = "the rest is left out, since it may quote a secret"

// Message returns what may be told of an error, given the stand-in's error for
// the same step, or "" if the stand-in had none.
func Message(message, standIn string) string {
	if message == standIn {
		return message
	}
	agreed := 0
	for agreed < len(message) && agreed < len(standIn) && message[agreed] == standIn[agreed] {
		agreed++
	}
	if end := strings.LastIndex(message[:agreed], ": "); end > 0 {
		return message[:end] + " (" + withheld + ")"
	}
	return "it fails on a value that comes from a secret (" + withheld + ")"
}

// SecretRefusal tells why the server refuses a Secret, in none of its words.
func SecretRefusal(err error) string {
	reasons := []string{reason(err)}
	for _, cause := range causes(err) {
		if top := word.FindString(cause.Field); slices.Contains([]string{"data", "stringData", "type", "immutable", "metadata"}, top) {
			reasons = append(reasons, top+": "+causeType(cause))
		}
	}
	return strings.Join(slices.Compact(reasons), "; ") + " (" + withheld + ")"
}

// Refusal tells why the server refuses the lens's object. Where that holds a
// secret, it gives the reason and the fields, and the server's words only for
// fields without one. Those words are trusted only for a built-in kind: a
// custom resource's schema can put any field into any message.
func (l *Lens) Refusal(err error, builtIn bool, live any) string {
	if len(l.hidden) == 0 {
		return l.Text(err.Error(), live)
	}
	var told []string
	for _, cause := range causes(err) {
		if cause.Field == "" {
			continue
		}
		path := FieldPath(cause.Field)
		if builtIn && !l.touchesSecret(shapeOf(path)) {
			told = append(told, cause.Field+": "+l.Text(cause.Message, live))
		} else {
			told = append(told, l.Path(path).String()+": "+causeType(cause))
		}
	}
	if match := typedPath.FindStringSubmatch(err.Error()); len(told) == 0 && match != nil {
		told = append(told, l.knownPrefix(FieldPath(match[1])).String()+": "+match[2])
	}
	if len(told) == 0 {
		return reason(err) + " (" + withheld + ")"
	}
	slices.Sort(told)
	return reason(err) + ": " + strings.Join(slices.Compact(told), "; ")
}

// Text returns a message about the lens's object without the values that the lens hides.
func (l *Lens) Text(message string, live any) string {
	const shortest = 4
	var scrubber Scrubber
	for secret := range l.secrets {
		scrubber.AddAtLeast(shortest, secret)
	}
	diff.Walk(live, func(path diff.Path, leaf any) {
		structural := path.Under("metadata") && !path.Under("metadata", "labels") && !path.Under("metadata", "annotations")
		if structural || path.Under("status") || leaf == nil || l.Value(path, leaf) == leaf {
			return
		}
		if text, isText := leaf.(string); isText {
			scrubber.Add(text)
		} else {
			scrubber.AddAtLeast(shortest, fmt.Sprint(leaf))
		}
	})
	return scrubber.Scrub(message)
}

// touchesSecret reports whether anything hidden lies at or under a shape.
func (l *Lens) touchesSecret(at shape) bool {
	for seen := range l.hidden {
		if strings.HasPrefix(string(seen.at), string(at)) || strings.HasPrefix(string(at), string(seen.at)) {
			return true
		}
	}
	return false
}

// knownPrefix cuts a path that was read from free text at the first key that no render vouches for.
func (l *Lens) knownPrefix(path diff.Path) diff.Path {
	var at shape
	for i, step := range path {
		if seen := (sighting{at, mapKey(step.Key)}); !step.InList && (!l.open[seen] || l.hidden[seen]) {
			return append(path[:i:i], diff.Step{Key: Hidden})
		}
		at = at.to(step)
	}
	return path
}

var (
	typedPath = regexp.MustCompile(`: \.(\S+): (field not declared in schema|expected (?:string|numeric|boolean|list|map))`)
	fieldStep = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)
)

// FieldPath reads a path as the server writes it: spec.ports[0].port, or data[key].
func FieldPath(text string) diff.Path {
	var path diff.Path
	for _, part := range fieldStep.FindAllString(text, -1) {
		step := diff.Step{Key: strings.Trim(part, "[]")}
		if _, err := fmt.Sscanf(part, "[%d]", &step.Index); err == nil || part[0] == '[' && strings.Contains(part, "=") {
			step.Key, step.InList = "", true
		}
		path = append(path, step)
	}
	return path
}

// Field returns the path of the first field that a refusal names, or "". It may hold a secret key.
func Field(err error) string {
	for _, cause := range causes(err) {
		if cause.Field != "" {
			return cause.Field
		}
	}
	if match := typedPath.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
}

func causes(err error) []metav1.StatusCause {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Causes
	}
	return nil
}

// causeType returns fixed words, since a webhook may put anything into a cause's type.
func causeType(cause metav1.StatusCause) string {
	if strings.HasSuffix(cause.Message, "field is immutable") || strings.HasSuffix(cause.Message, "when `immutable` is set") {
		return "field is immutable"
	}
	switch kind := field.ErrorType(cause.Type); kind {
	case field.ErrorTypeRequired, field.ErrorTypeDuplicate, field.ErrorTypeNotSupported, field.ErrorTypeForbidden,
		field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeNotFound:
		return kind.String()
	default:
		return field.ErrorTypeInvalid.String()
	}
}

func reason(err error) string {
	switch message := err.Error(); {
	case strings.Contains(message, "ValidatingAdmissionPolicy"):
		return "an admission policy denies it"
	case strings.Contains(message, "failed calling webhook"):
		return "an admission webhook does not answer"
	case strings.Contains(message, "admission webhook"):
		return "an admission webhook denies it"
	case strings.Contains(message, "failed to create typed patch object"):
		return "a field is unknown or of the wrong type"
	}
	var code int32
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code = status.ErrStatus.Code
	}
	return cmp.Or(map[int32]string{
		http.StatusForbidden:             "it is forbidden",
		http.StatusBadRequest:            "it is malformed",
		http.StatusRequestEntityTooLarge: "it is too large",
	}[code], "it is invalid")
}
