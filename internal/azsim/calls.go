package azsim

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Kind sorts calls by what they cost.
type Kind string

// The kinds of call.
const (
	ReadCall     Kind = "read"  // GET, HEAD, and the POST that lists keys
	WriteCall    Kind = "write" // PUT, PATCH, DELETE and any other POST
	PollCall     Kind = "poll"
	LoginCall    Kind = "login" // cloud description, discovery, tokens and the key vault
	MetadataCall Kind = "metadata"
)

// Call is one request, logged when it arrives.
type Call struct {
	Time   time.Time `json:"time"`
	Kind   Kind      `json:"kind"`
	Method string    `json:"method"`
	Path   string    `json:"path"`
	Query  string    `json:"query,omitempty"`
	// Type, Group and Name are the target's; for a poll, those of the write that is
	// polled. The name of a list is its parent's, or empty.
	Type        Type   `json:"type,omitempty"`
	Group       string `json:"group,omitempty"`
	Name        string `json:"name,omitempty"`
	List        bool   `json:"list,omitempty"`
	IfMatch     string `json:"ifMatch,omitempty"`
	IfNoneMatch string `json:"ifNoneMatch,omitempty"`
	// Caller is what the call's token says, if that was accepted.
	Caller Grant `json:"caller,omitzero"`
	// Body is the request body of a write. Callers must not change it.
	Body []byte `json:"-"`

	// Status is zero while the call is unanswered, and stays so if its connection was dropped.
	Status int `json:"status"`
	// Code and Message are those of the error, also when a poll reports one.
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	// Injected is set if a fault hit the call.
	Injected      bool `json:"injected,omitempty"`
	RequestBytes  int  `json:"requestBytes"`
	ResponseBytes int  `json:"responseBytes"`
}

func (c Call) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s: %d %s %s", c.Method, c.Path, c.Status, c.Code, c.Message))
}

// Calls is a log of calls in order of arrival. Its filters chain, and len counts.
type Calls []Call

// Calls returns the calls since the start or the last ResetCalls.
func (s *Server) Calls() Calls {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := make(Calls, len(s.calls))
	for i, call := range s.calls {
		calls[i] = *call
	}
	return calls
}

// ResetCalls empties the call log.
func (s *Server) ResetCalls() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = nil
}

// Where keeps the calls for which keep is true.
func (calls Calls) Where(keep func(Call) bool) Calls {
	var kept Calls
	for _, call := range calls {
		if keep(call) {
			kept = append(kept, call)
		}
	}
	return kept
}

func (calls Calls) ofKind(kind Kind) Calls {
	return calls.Where(func(c Call) bool { return c.Kind == kind })
}

// Reads keeps gets and lists, those of keys too, but not polls.
func (calls Calls) Reads() Calls { return calls.ofKind(ReadCall) }

// Writes keeps PUTs, PATCHes, DELETEs and the POSTs that change something, refused ones too.
func (calls Calls) Writes() Calls { return calls.ofKind(WriteCall) }

// Deletes keeps DELETEs and the POSTs that delete instances, refused ones too.
func (calls Calls) Deletes() Calls {
	return calls.Writes().Where(func(c Call) bool {
		return c.Method == http.MethodDelete || c.Method == http.MethodPost && c.Type == ScaleSets
	})
}

// Polls keeps the polls of long operations.
func (calls Calls) Polls() Calls { return calls.ofKind(PollCall) }

// Method keeps the calls with an HTTP method.
func (calls Calls) Method(method string) Calls {
	return calls.Where(func(c Call) bool { return c.Method == method })
}

// Of keeps the calls on resources of these types or providers. A parent's type
// does not cover its children's.
func (calls Calls) Of(types ...Type) Calls {
	return calls.Where(func(c Call) bool {
		return slices.ContainsFunc(types, func(t Type) bool { return covers(t, c.Type) })
	})
}

func covers(wanted, t Type) bool { return wanted == t || wanted == t.Provider() }

// Named keeps the calls on resources with a name, in any case.
func (calls Calls) Named(name string) Calls {
	return calls.Where(func(c Call) bool { return strings.EqualFold(c.Name, name) })
}

// Status keeps the calls answered with a status.
func (calls Calls) Status(status int) Calls {
	return calls.Where(func(c Call) bool { return c.Status == status })
}

// Failed keeps the calls answered with an error, and polls that reported one.
func (calls Calls) Failed() Calls {
	return calls.Where(func(c Call) bool { return c.Status >= http.StatusBadRequest || c.Code != "" })
}

// Bytes returns the total size of the request bodies and of the answers.
func (calls Calls) Bytes() (sent, received int) {
	for _, call := range calls {
		sent, received = sent+call.RequestBytes, received+call.ResponseBytes
	}
	return sent, received
}

// String lists the calls, one a line.
func (calls Calls) String() string {
	var b strings.Builder
	for _, call := range calls {
		b.WriteString(call.String() + "\n")
	}
	return b.String()
}

// Summary returns a table of counts by resource type.
func (calls Calls) Summary() string {
	groups := map[string]Calls{}
	for _, call := range calls {
		name := cmp.Or(string(call.Type), string(call.Kind))
		groups[name] = append(groups[name], call)
	}
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	row := func(name string, group Calls) {
		sent, received := group.Bytes()
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n", name, len(group), len(group.Reads()), len(group.Writes()), len(group.Polls()),
			len(group.Failed()), len(group.Status(http.StatusTooManyRequests)), sent, received)
	}
	_, _ = fmt.Fprintln(table, "TYPE\tCALLS\tREADS\tWRITES\tPOLLS\tERRORS\t429\tSENT\tRECEIVED")
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		row(name, groups[name])
	}
	row("total", calls)
	_ = table.Flush() // A strings.Builder cannot fail.
	return b.String()
}
