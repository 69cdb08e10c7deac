package task

import (
	"regexp"
	"strconv"
)

// QueuePrefix starts the name of each branch that holds a merge group.
const QueuePrefix = "gh-readonly-queue/"

var queueBranch = regexp.MustCompile(QueuePrefix + `(.+)/pr-(\d+)-([0-9a-f]+)$`)

// Group returns the task that checks the merge group on one of the merge queue's
// branches. It has no kind if the branch's name is not of the form that GitHub uses.
func Group(branch, head string) Task {
	match := queueBranch.FindStringSubmatch(branch)
	if match == nil {
		return Task{}
	}
	pull, _ := strconv.Atoi(match[2])
	return Task{Kind: Enqueue, Pull: pull, Head: head, Base: match[3], Branch: match[1]}
}
