package blobs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// stagingDir holds unfinished uploads. It is inside the served folder so that
// finishing one is an atomic rename.
const stagingDir = ".uploads"

// A folder maps resource names to files. Its errors are gRPC statuses.
type folder struct {
	root *os.Root // refuses every path that leads outside, symlinks included

	mu        sync.Mutex
	uploading map[string]bool // by resource name; guarded by mu
}

// finalPath returns where the finished resource lives, relative to the root.
func finalPath(name string) (string, error) {
	path, err := filepath.Localize(name)
	if err != nil || name == "." {
		return "", status.Errorf(codes.InvalidArgument, "resource name %q is not a clean relative path, such as dir/file", name)
	}
	if first, _, _ := strings.Cut(name, "/"); strings.EqualFold(first, stagingDir) {
		return "", status.Errorf(codes.InvalidArgument, "resource name %q is reserved for unfinished uploads", name)
	}
	return path, nil
}

func stagingPath(name string) string {
	sum := sha256.Sum256([]byte(name))
	return filepath.Join(stagingDir, hex.EncodeToString(sum[:]))
}

// find returns the path and size of a finished resource.
func (f *folder) find(name string) (path string, size int64, err error) {
	if path, err = finalPath(name); err != nil {
		return "", 0, err
	}
	info, err := f.root.Stat(path)
	if err != nil {
		return "", 0, fileStatus(name, err)
	}
	if !info.Mode().IsRegular() {
		return "", 0, status.Errorf(codes.FailedPrecondition, "%q is not a regular file", name)
	}
	return path, info.Size(), nil
}

// open returns a finished resource, which the caller closes, and its size.
func (f *folder) open(name string) (*os.File, int64, error) {
	path, _, err := f.find(name) // first, because opening a named pipe blocks
	if err != nil {
		return nil, 0, err
	}
	file, err := f.root.Open(path)
	if err != nil {
		return nil, 0, fileStatus(name, err)
	}
	info, err := file.Stat() // again, because an upload may have replaced it
	if err != nil {
		file.Close()
		return nil, 0, fileStatus(name, err)
	}
	return file, info.Size(), nil
}

// committed returns the size of the unfinished upload of name if there is one,
// and otherwise that of the finished resource.
func (f *folder) committed(name string) (size int64, complete bool, err error) {
	if info, err := f.root.Stat(stagingPath(name)); err == nil {
		return info.Size(), false, nil
	}
	_, size, err = f.find(name)
	return size, err == nil, err
}

// An upload is the sole writer of one resource until it is closed.
type upload struct {
	folder *folder
	name   string
	path   string
	staged *os.File
	size   int64
}

// beginUpload starts name afresh at offset 0, or resumes it at its committed size.
func (f *folder) beginUpload(name string, offset int64) (*upload, error) {
	path, err := finalPath(name)
	if err != nil {
		return nil, err
	}
	// Refuse a destination that cannot work now, and not after the last byte.
	if _, _, err := f.find(name); err != nil && status.Code(err) != codes.NotFound {
		return nil, err
	}
	if !f.claim(name) {
		return nil, status.Errorf(codes.Aborted, "another upload of %q is in progress", name)
	}
	staged, err := f.openStaged(name, offset)
	if err != nil {
		f.unclaim(name)
		return nil, err
	}
	return &upload{folder: f, name: name, path: path, staged: staged, size: offset}, nil
}

func (f *folder) openStaged(name string, offset int64) (*os.File, error) {
	path, flags := stagingPath(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC
	if offset != 0 {
		var size int64
		if info, err := f.root.Stat(path); err == nil {
			size = info.Size()
		}
		if offset != size {
			return nil, status.Errorf(codes.OutOfRange, "write_offset is %d, but the unfinished upload of %q has %d bytes", offset, name, size)
		}
		flags = os.O_WRONLY | os.O_APPEND
	}
	if err := f.root.MkdirAll(stagingDir, 0o700); err != nil {
		return nil, fileStatus(name, err)
	}
	staged, err := f.root.OpenFile(path, flags, 0o666)
	return staged, fileStatus(name, err)
}

func (f *folder) claim(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.uploading[name] {
		return false
	}
	f.uploading[name] = true
	return true
}

func (f *folder) unclaim(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.uploading, name)
}

func (u *upload) write(data []byte) error {
	n, err := u.staged.Write(data)
	u.size += int64(n)
	return fileStatus(u.name, err)
}

// finish gives the staged file its final name.
func (u *upload) finish() error {
	err := u.staged.Close()
	if err == nil {
		err = u.folder.root.MkdirAll(filepath.Dir(u.path), 0o777)
	}
	if err == nil {
		err = u.folder.root.Rename(stagingPath(u.name), u.path)
	}
	return fileStatus(u.name, err)
}

// close leaves an unfinished upload staged, ready to be resumed.
func (u *upload) close() {
	u.staged.Close()
	u.folder.unclaim(u.name)
}

// fileStatus turns a file system error into a status that names the resource
// and hides the server's own paths. It passes nil through.
func fileStatus(name string, err error) error {
	if err == nil {
		return nil
	}
	var errno syscall.Errno
	if !errors.As(err, &errno) {
		// os.Root does not export its error for a path that escapes, but that
		// is the one refusal that does not come from the operating system.
		return status.Errorf(codes.PermissionDenied, "%q is not inside the served folder", name)
	}
	code := codes.Internal
	switch {
	case errors.Is(errno, fs.ErrNotExist):
		code = codes.NotFound
	case errors.Is(errno, fs.ErrPermission):
		code = codes.PermissionDenied
	case errno == syscall.ENOTDIR, errno == syscall.ELOOP:
		code = codes.FailedPrecondition
	case errno == syscall.ENAMETOOLONG:
		code = codes.InvalidArgument
	case errno == syscall.ENOSPC:
		code = codes.ResourceExhausted
	}
	return status.Errorf(code, "%q: %v", name, errno)
}
