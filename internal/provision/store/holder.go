package store

import (
	"fmt"
	"os"
	"os/user"
	"time"
)

// Holder is a process that has a lock.
type Holder struct {
	User  string    `json:"user"`
	Host  string    `json:"host"`
	PID   int       `json:"pid"`
	Since time.Time `json:"since"`
}

func thisProcess() Holder {
	holder := Holder{User: "unknown", PID: os.Getpid(), Since: time.Now().UTC().Truncate(time.Second)}
	if current, err := user.Current(); err == nil {
		holder.User = current.Username
	}
	holder.Host, _ = os.Hostname() // only for messages
	return holder
}

func (h Holder) String() string {
	if h.PID == 0 {
		return "another process"
	}
	return fmt.Sprintf("%s@%s (process %d, since %s)", h.User, h.Host, h.PID, h.Since.Format(time.RFC3339))
}

// LockedError says that a living process has the lock.
type LockedError struct{ Holder Holder }

func (e *LockedError) Error() string {
	return fmt.Sprintf("it is locked by %s; wait for that to finish, or stop it", e.Holder)
}
