package etcd_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/testbed/etcdbed"
)

func wantMembers(t *testing.T, client *etcd.Client, want string) {
	t.Helper()
	members, err := client.Members(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, member := range members {
		got = append(got, member.Name+map[bool]string{false: "(down)"}[member.Healthy])
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		t.Fatalf("the members are %v, want %s", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestADeadMemberIsReplacedUnderItsName(t *testing.T) {
	t.Parallel()
	bed := etcdbed.New(t)
	addresses := bed.Found("a", "b", "c")
	client := bed.Client()
	bed.Kill(addresses[0])
	wantMembers(t, client, "a(down) b c")

	if err := client.Remove(t.Context(), "b", ""); err == nil || !strings.Contains(err.Error(), "no quorum without b, as a does not answer") {
		t.Fatalf("removing a healthy member beside a dead one: %v", err)
	}
	for range 2 {
		must(t, client.Remove(t.Context(), "a", ""))
	}
	wantMembers(t, client, "b c")
	must(t, bed.Join(t.Context(), "a", bed.NewAddress()))
	wantMembers(t, client, "a b c")
}

func TestTheOnlyMemberHandsOver(t *testing.T) {
	t.Parallel()
	bed := etcdbed.New(t)
	bed.Found("old")
	if err := bed.Client().Remove(t.Context(), "old", ""); err == nil || !strings.Contains(err.Error(), "only member") {
		t.Fatalf("removing the only member: %v", err)
	}
	address := bed.NewAddress()
	client := bed.Client()
	// Join announces it a second time, as a run after an interrupted one does.
	members, err := client.AddLearner(t.Context(), address)
	if learner, _ := members.Find("", address); err != nil || !learner.Learner || learner.Healthy {
		t.Fatalf("got %+v and %v, want a learner", members, err)
	}
	must(t, bed.Join(t.Context(), "new", address))
	learner, _ := members.Find("", address)
	must(t, client.Promote(t.Context(), learner))
	must(t, client.Remove(t.Context(), "old", ""))
	wantMembers(t, client, "new")

	var snapshot bytes.Buffer
	must(t, client.Snapshot(t.Context(), &snapshot))
	if !bytes.Contains(snapshot.Bytes(), []byte(etcd.PeerURL(address))) {
		t.Errorf("the snapshot's %d bytes do not have the new member", snapshot.Len())
	}

	bed.Kill(address)
	if _, err := client.Members(t.Context()); err == nil || !strings.Contains(err.Error(), "no etcd member answers") {
		t.Errorf("with no member left: %v", err)
	}
}
