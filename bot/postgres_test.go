package bot_test

import (
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/preflux/preflux/kube/kubetest"
)

const nobody = 65534

// tether ends the server when its standard input closes, which it does however the tests end.
const tether = `"$@" & read -r _; kill -QUIT $!; wait`

var stopPostgres = func() {}

// postgresAddress starts one server for all tests.
var postgresAddress = sync.OnceValue(func() string {
	dir := must(os.MkdirTemp("", "postgres-"))
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(name, args...)
		cmd.Dir = dir
		if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
			check(os.Chown(dir, nobody, nobody))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return cmd
	}
	program := func(name string) string { return must(filepath.EvalSymlinks(must(kubetest.Program(name)))) }
	if out, err := command(program("initdb"), "-D", dir, "-U", "preflux", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("initdb: %v\n%s", err, out))
	}
	address := freeAddress()
	host, port, err := net.SplitHostPort(address)
	check(err)
	server := command("/bin/sh", "-c", tether, "sh", program("postgres"), "-D", dir, "-h", host, "-p", port, "-k", "", "-F", "-N", "500")
	stdin := must(server.StdinPipe())
	check(server.Start())
	stopPostgres = func() {
		_ = stdin.Close()
		_ = server.Wait()
		_ = os.RemoveAll(dir)
	}
	return address
})

func (w *world) driver() string {
	if strings.HasPrefix(w.config.Database, "postgres://") {
		return "pgx"
	}
	return "sqlite"
}

// execSQL changes the database. No replica may be running.
func (w *world) execSQL(query string, args ...any) {
	db := must(sql.Open(w.driver(), w.config.Database))
	must(db.ExecContext(w.ctx, query, args...))
	check(db.Close())
}

// setRecords overwrites the stored records of a kind, which stands in for the passing of time.
func (w *world) setRecords(kind string, value any) {
	w.execSQL(`UPDATE preflux_record SET value = $1 WHERE kind = $2`, string(must(json.Marshal(value))), kind)
}

// usePostgres gives the world an empty database on a real server.
func (w *world) usePostgres() {
	server := "postgres://preflux@" + postgresAddress() + "/"
	var conn *pgx.Conn
	w.eventually("PostgreSQL", func() bool {
		var err error
		conn, err = pgx.Connect(w.ctx, server+"postgres")
		return err == nil
	})
	name := "test_" + strings.ToLower(rand.Text())
	must(conn.Exec(w.ctx, "CREATE DATABASE "+name))
	check(conn.Close(w.ctx))
	w.config.Database = server + name
}
