package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/examples/blobstore/blobs"
)

func dial(cmd command) (*grpc.ClientConn, error) {
	security, err := clientSecurity(cmd)
	if err != nil {
		return nil, err
	}
	windows := []grpc.DialOption{grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window)}
	return grpc.NewClient(cmd.address, slices.Concat(security, windows, cmd.recycler.DialOptions())...)
}

// put uploads a local file.
func put(ctx context.Context, cmd command) error {
	source := cmd.operands[0]
	name := filepath.Base(source)
	if len(cmd.operands) > 1 {
		name = cmd.operands[1]
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return fmt.Errorf("%s is a folder", source)
	}
	conn, err := dial(cmd)
	if err != nil {
		return err
	}
	defer conn.Close()

	line := startProgress(cmd.console, "put "+name, info.Size())
	_, err = blobs.NewClient(conn, cmd.recycler).Put(ctx, name, io.TeeReader(file, line))
	line.end(err)
	return err
}

// get downloads to a local file.
func get(ctx context.Context, cmd command) error {
	name := cmd.operands[0]
	destination := path.Base(name)
	if len(cmd.operands) > 1 {
		destination = cmd.operands[1]
	}
	conn, err := dial(cmd)
	if err != nil {
		return err
	}
	defer conn.Close()
	client := blobs.NewClient(conn, cmd.recycler)
	size, complete, err := client.Stat(ctx, name)
	if err != nil {
		return err
	}
	if !complete {
		size = 0 // that of an unfinished upload, not of what Get will find
	}

	line := startProgress(cmd.console, "get "+name, size)
	err = replaceFile(destination, func(file io.Writer) error {
		_, err := client.Get(ctx, name, io.MultiWriter(file, line))
		return err
	})
	line.end(err)
	return err
}

// replaceFile gives destination the bytes that fill writes, or leaves it
// untouched if fill fails.
func replaceFile(destination string, fill func(io.Writer) error) error {
	if info, err := os.Stat(destination); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", destination)
	}
	// os.CreateTemp would ignore the umask and make the download private.
	temporary := filepath.Join(filepath.Dir(destination), ".download-"+rand.Text())
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fmt.Errorf("create %s: %w", destination, errors.Unwrap(err))
	}
	if err = errors.Join(fill(file), file.Close()); err == nil {
		err = os.Rename(temporary, destination)
	}
	if err != nil {
		os.Remove(temporary)
	}
	return err
}
