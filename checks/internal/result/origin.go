package result

import (
	"fmt"
	"net/url"
	"path"
)

// An Origin is a pull request or a merge group on GitHub. The zero Origin is none.
type Origin struct {
	// Repository is owner/name, and URL its address.
	Repository, URL string
	// Pull is 0 where there is no pull request.
	Pull int
	// Head is the commit that is checked.
	Head string
}

// Link returns the address of a path under the repository's, or "" if there is no origin.
func (o Origin) Link(parts ...string) string {
	if o.URL == "" {
		return ""
	}
	return o.URL + (&url.URL{Path: "/" + path.Join(parts...)}).EscapedPath()
}

// FileLink returns the address of a file at the head, and of a line in it unless that is 0.
func (o Origin) FileLink(file string, line int) string {
	link := o.Link("blob", o.Head, file)
	if link == "" || line == 0 {
		return link
	}
	return fmt.Sprint(link, "#L", line)
}
