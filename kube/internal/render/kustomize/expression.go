package kustomize

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

var (
	escapeAdvice     = "Write $${ for a literal ${, or annotate the object with " + substituteKey + ": disabled."
	errBadExpression = fault.Failf("it holds a ${…} that is not a valid expression").Fix("%s", escapeAdvice)
)

// findBadExpression returns [errBadExpression] at the line of Git that has the expression, or nil. The object is as
// kustomize built it from the files reads. What is quoted is Git's text, and never a part of a Secret.
func (b *build) findBadExpression(o job.Object, reads []string) *fault.Error {
	for _, file := range slices.Concat([]string{o.File}, o.Inputs, reads) {
		if file == "" || strings.HasSuffix(file, "/") {
			continue
		}
		data := b.files.original(place{path: file}).Data
		if !bytes.Contains(data, []byte("${")) {
			continue
		}
		first := locate.Line(data, o.Written.Kind, o.Written.Name, "")
		for i, line := range strings.Split(string(data), "\n") {
			expression := badExpressionIn(line)
			encoded, _ := json.Marshal(expression) // A string always encodes.
			switch {
			case expression == "" || i+1 < first || !bytes.Contains(o.JSON, encoded[1:len(encoded)-1]):
			case o.Written.Kind == "Secret":
				return errBadExpression.At(file, i+1)
			default:
				return fault.Failf("%s is not a valid expression", expression).Fix("%s", adviceOn(expression)).At(file, i+1)
			}
		}
	}
	return nil
}

func parses(text string) bool {
	_, err := envsubst.Parse(text)
	return err == nil
}

// badExpressionIn returns the start of the first expression of a line that does not parse, or "".
func badExpressionIn(line string) (expression string) {
	const longestLine, longest = 4000, 80
	if len(line) > longestLine || !strings.Contains(line, "${") || parses(line) {
		return ""
	}
	for i := range line {
		if strings.HasPrefix(line[i:], "${") && parses(line[:i]) {
			expression = line[i:]
		}
	}
	if end := strings.IndexByte(expression, '}'); end >= 0 && end < longest {
		return expression[:end+1]
	}
	return strings.ToValidUTF8(strings.TrimRight(expression[:min(len(expression), longest)], "\"' \r"), "")
}

// adviceOn tells a variable that a formatter has broken from text that is none.
func adviceOn(expression string) string {
	mended := strings.Join(strings.Fields(expression), "")
	if !parses(mended) {
		return "Correct it, as in ${NAME} or ${NAME:=default}. " + escapeAdvice
	}
	advice := "Write it without spaces, as " + mended + ", and keep your formatter from adding them."
	if mended != strings.ToUpper(mended) { // It may as well be a script's own.
		advice += " If it is not meant for Flux: " + strings.ToLower(escapeAdvice[:1]) + escapeAdvice[1:]
	}
	return advice
}
