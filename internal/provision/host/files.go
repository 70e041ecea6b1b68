package host

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
)

const (
	absentCode = 66
	readScript = `[ -e "$1" ] || exit 66; exec cat -- "$1"`

	// The leading dot hides the draft from the kubelet, which would run it as a static pod. The checksum
	// catches input that a lost connection cut short.
	writeScript = `dir=$(dirname -- "$1")
(umask 022; mkdir -p -- "$dir")
draft=$(mktemp -- "$dir/.lazuli.XXXXXX")
trap 'rm -f -- "$draft"' EXIT
trap 'exit 1' HUP INT TERM PIPE
cat >"$draft"
[ "$(sha256sum <"$draft")" = "$3  -" ] || { echo "the content arrived damaged" >&2; exit 1; }
chmod -- "$2" "$draft"
sync -- "$draft"
mv -fT -- "$draft" "$1"
if command -v restorecon >/dev/null; then restorecon -- "$1" || true; fi`
)

// ReadFile returns a file's content, or an error that is fs.ErrNotExist.
func ReadFile(ctx context.Context, h Host, path string) ([]byte, error) {
	content, err := Output(ctx, h, Script("read", readScript, path)...)
	if ExitCode(err) == absentCode {
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return []byte(content), err
}

// WriteFile replaces a file in one step, and makes its folder.
func WriteFile(ctx context.Context, h Host, path string, content []byte, mode fs.FileMode) error {
	return Upload(ctx, h, path, bytes.NewReader(content), Digest(content), mode)
}

// Upload is WriteFile for content that is streamed. Unless it has the given SHA-256, the file stays as it was.
func Upload(ctx context.Context, h Host, path string, content io.Reader, digest string, mode fs.FileMode) error {
	return h.Exec(ctx, Command{Args: Script("write", writeScript, path, fmt.Sprintf("%o", uint32(mode.Perm())), digest), Stdin: content})
}

// Digest returns the SHA-256 of content, in hexadecimal.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
