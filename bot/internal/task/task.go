// Package task describes the units of work that pass from the webhook, through the queue, to a review.
package task

import "time"

// Kind says what a task asks for, and so which of its fields are set.
type Kind string

// Kinds that webhooks ask for.
const (
	// Follow makes sure that Pull's head has a check, or that a closed Pull has
	// none under way. Head and Branch, if set, are what the event showed, and Base is the head before it.
	Follow Kind = "follow"
	// Restart is Follow, with a new run even if the head has one.
	Restart Kind = "restart"
	// Recheck, Override, Accept and Help are the commands in a Comment on Pull.
	Recheck  Kind = "recheck"
	Override Kind = "override"
	Accept   Kind = "accept"
	Help     Kind = "help"
	// Review looks for approving reviews that end Pull's wait.
	Review Kind = "review"
	// Rerun starts a new run wherever Head is being checked.
	Rerun Kind = "rerun"
	// Enqueue checks the merge group that takes Branch from Base to Head, for Pull if that is known.
	Enqueue Kind = "enqueue"
	// Dequeue ends the check of the merge group at Head.
	Dequeue Kind = "dequeue"
	// Rebase looks for plans that a push to Branch, or to any branch, has outdated.
	Rebase Kind = "rebase"
	// Sweep polls GitHub for pull requests that lack a finished check, and for commands.
	Sweep Kind = "sweep"
)

// Kinds that other tasks ask for.
const (
	// Discover is Follow for a pull request that may have a check which preflux has no record of.
	Discover Kind = "discover"
	// Plan plans and finishes Subject's Run.
	Plan Kind = "plan"
	// Replan plans Subject's finished Run again, and replaces it if the result differs. Base is the tip that asks for it, if one does.
	Replan Kind = "replan"
	// Watch looks for plans that time or Flux has outdated, for reviews, and for comments that are yet to be written.
	Watch Kind = "watch"
	// Align has Head show the worst verdict of the pull requests that share it, once Subject's change is stored.
	Align Kind = "align"
	// Confirm watches Flux deal with the merged Pull.
	Confirm Kind = "confirm"
	// SweepGroups polls the merge queue's branches for groups that have come or gone.
	SweepGroups Kind = "sweep-groups"
)

// A Task is stored as JSON, so its field names last from one version to the next.
// It is a hint: events come late, twice and out of order.
type Task struct {
	Kind Kind
	// Delivery is the GUID of the webhook that led to the task, if one did.
	Delivery string `json:",omitzero"`
	// Repo is owner/name, in lower case.
	Repo               string
	Pull               int     `json:",omitzero"`
	Head, Base, Branch string  `json:",omitzero"`
	Comment            Comment `json:",omitzero"`
	Subject, Run       string  `json:",omitzero"`
}

// A Comment holds a command.
type Comment struct {
	ID     int64
	Author string
	// Written is by GitHub's clock.
	Written time.Time
	// Reason is what follows the command on its line.
	Reason string
	// Edited is set if the text has changed since, perhaps by another hand than Author's.
	Edited bool `json:",omitzero"`
}
