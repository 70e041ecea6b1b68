package etcd

import (
	"bytes"
	"crypto/sha256"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestCanLose(t *testing.T) {
	// The first member leaves. h is healthy, d is down and l is a learner.
	for states, want := range map[string]bool{
		"h": false, "hl": false, "hh": true, "hd": false, "hhh": true, "hhd": false, "dhh": true,
		"hhhd": true, "hhdd": false, "hhhhd": true, "hhhdd": false, "dhhhd": true, "hhl": true, "lh": true,
	} {
		var members Members
		for i, state := range states {
			members = append(members, Member{ID: uint64(i), Healthy: state == 'h', Learner: state == 'l'})
		}
		if err := members.CanLose(members[0]); (err == nil) != want {
			t.Errorf("%s: got %v, want permission to be %v", states, err, want)
		}
	}
}

func TestFindPrefersTheAddress(t *testing.T) {
	members := Members{{ID: 1, Name: "a", Address: "10.0.0.1"}, {ID: 2, Address: "10.0.0.2"}}
	for _, c := range []struct {
		name, address string
		want          uint64
	}{{"a", "10.0.0.2", 2}, {"a", "10.0.0.9", 1}, {"", "10.0.0.9", 0}, {"", "", 0}} {
		if got, _ := members.Find(c.name, c.address); got.ID != c.want {
			t.Errorf("Find(%q, %q) = member %d, want %d", c.name, c.address, got.ID, c.want)
		}
	}
}

func TestCopyCheckedRefusesDamage(t *testing.T) {
	body := strings.Repeat("data", 100)
	sum := sha256.Sum256([]byte(body))
	whole := body + string(sum[:])
	var copied bytes.Buffer
	if err := copyChecked(&copied, iotest.OneByteReader(strings.NewReader(whole))); err != nil || copied.String() != whole {
		t.Errorf("copied %d of %d bytes: %v", copied.Len(), len(whole), err)
	}
	for _, damaged := range []string{"", whole[:len(whole)-1], "x" + whole[1:]} {
		if copyChecked(io.Discard, strings.NewReader(damaged)) == nil {
			t.Errorf("a damaged snapshot of %d bytes passed", len(damaged))
		}
	}
}
