package githubtest

// Restore gives the pull request the check runs and comments that it had on another server, with their ids.
func (p *Pull) Restore(runs []CheckRun, comments []Comment) {
	defer p.lock()()
	r, s := p.repo, p.repo.server
	for _, run := range runs {
		run.started = s.now()
		r.runs, s.lastID = append(r.runs, &run), max(s.lastID, run.ID)
	}
	for _, c := range comments {
		c.pull, c.created, c.updated = p, s.now(), s.now()
		r.comments, s.lastID = append(r.comments, &c), max(s.lastID, c.ID)
	}
}
