package contracts

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
)

// These drivers print their arguments, and are spies. They check package sql, and not drivers: that another
// module's has finished with its arguments when it returns, or when its rows are closed, is taken on trust.

// A database has only what every driver must. It is its own connector, connection and transaction.
type database struct {
	k         *kit
	statement driver.Stmt
	conn      func(database) driver.Conn
}

func (d database) Connect(context.Context) (driver.Conn, error) { return d.conn(d), nil }
func (d database) Open(string) (driver.Conn, error)             { return d.conn(d), nil }
func (d database) Driver() driver.Driver                        { return d }
func (d database) Prepare(string) (driver.Stmt, error)          { return d.statement, nil }
func (d database) Begin() (driver.Tx, error)                    { return d, nil }
func (database) Commit() error                                  { return nil }
func (database) Rollback() error                                { return nil }
func (database) Close() error                                   { return nil }

// exec is every way to run a statement. Hook is the name of the interface that it was called through.
func (k *kit) exec(hook string, args any) (driver.Result, error) {
	k.note("database/sql/driver."+hook, args)
	if k.failing {
		return nil, errBroken
	}
	_, err := fmt.Fprintf(k, "%s", args)
	return driver.RowsAffected(1), err
}

func (k *kit) query(hook string, args any) (driver.Rows, error) {
	_, err := k.exec(hook, args)
	return &rows{args: args}, err
}

// rows has one row, and refers to the query's arguments until it is closed.
type rows struct {
	args any
	read bool
}

func (*rows) Columns() []string { return []string{"data"} }

func (r *rows) Close() error {
	r.args = nil
	return nil
}

func (r *rows) Next(row []driver.Value) error {
	if r.read {
		return io.EOF
	}
	r.read, row[0] = true, []byte("stored")
	return nil
}

type plainStatement struct{ k *kit }

func (plainStatement) Close() error  { return nil }
func (plainStatement) NumInput() int { return -1 }
func (s plainStatement) Exec(args []driver.Value) (driver.Result, error) {
	return s.k.exec("Stmt", args)
}
func (s plainStatement) Query(args []driver.Value) (driver.Rows, error) {
	return s.k.query("Stmt", args)
}

// The rest add the optional interfaces, which package sql prefers.
type (
	contextStatement struct{ plainStatement }
	oldConnection    struct{ database }
	newConnection    struct{ database }
)

func (s contextStatement) ExecContext(_ context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.k.exec("StmtExecContext", args)
}

func (s contextStatement) QueryContext(_ context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.k.query("StmtQueryContext", args)
}

func (contextStatement) NumInput() int                               { return 4 }
func (s contextStatement) ColumnConverter(int) driver.ValueConverter { return s }

func (s contextStatement) ConvertValue(v any) (driver.Value, error) {
	s.k.note("database/sql/driver.ValueConverter", v)
	return driver.DefaultParameterConverter.ConvertValue(v)
}

func (c oldConnection) Exec(_ string, args []driver.Value) (driver.Result, error) {
	return c.k.exec("Execer", args)
}

func (c oldConnection) Query(_ string, args []driver.Value) (driver.Rows, error) {
	return c.k.query("Queryer", args)
}

func (c newConnection) ExecContext(_ context.Context, _ string, args []driver.NamedValue) (driver.Result, error) {
	return c.k.exec("ExecerContext", args)
}

func (c newConnection) QueryContext(_ context.Context, _ string, args []driver.NamedValue) (driver.Rows, error) {
	return c.k.query("QueryerContext", args)
}

func (c newConnection) CheckNamedValue(v *driver.NamedValue) error {
	c.k.note("database/sql/driver.NamedValueChecker", v.Value)
	return driver.ErrSkip
}

func (s valuer) Value() (driver.Value, error) { return s.text("Value"), nil }

func plainConnection(d database) driver.Conn { return d }

var drivers = []func(*kit) database{
	func(k *kit) database { return database{k, plainStatement{k}, plainConnection} },
	func(k *kit) database { return database{k, contextStatement{plainStatement{k}}, plainConnection} },
	func(k *kit) database {
		return database{k, plainStatement{k}, func(d database) driver.Conn { return oldConnection{d} }}
	},
	func(k *kit) database {
		return database{k, plainStatement{k}, func(d database) driver.Conn { return newConnection{d} }}
	},
}

// onEachDriver makes a receiver from a database of each driver.
func onEachDriver[T any](newReceiver func(*kit, *sql.DB) T) list {
	var receivers list
	for _, newDriver := range drivers {
		receivers = append(receivers, func(k *kit) T { return newReceiver(k, closing(k, sql.OpenDB(newDriver(k)))) })
	}
	return receivers
}

func transaction(k *kit, db *sql.DB) *sql.Tx {
	tx := must(db.Begin())
	k.onClose(func() { ok(tx.Commit()) })
	return tx
}

func statement(k *kit, db *sql.DB) *sql.Stmt { return closing(k, must(db.Prepare("insert"))) }

func session(k *kit, db *sql.DB) *sql.Conn { return closing(k, must(db.Conn(k.t.Context()))) }

// onlyRow returns the answer to a query whose argument is a payload. With no context to wait for, only it refers to that.
func onlyRow(k *kit) *sql.Row {
	defer k.forget("database/sql/driver.Stmt")
	return sql.OpenDB(drivers[0](k)).QueryRow("select", k.bytes())
}

func firstRow(k *kit) *sql.Rows {
	defer k.forget("database/sql/driver.Stmt")
	answer := must(sql.OpenDB(drivers[0](k)).Query("select", k.bytes()))
	answer.Next()
	return answer
}

func scanTarget(k *kit) list { return list{list{k.keep(new([]byte))}} }
