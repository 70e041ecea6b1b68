package listed

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

const old, current = "v1.33.4", "v1.34.3"

// bare returns three control planes and five workers that have not joined. Each has its name for an address.
func bare(recorded ...store.Host) (*spec.Cluster, seats) {
	cluster := &spec.Cluster{Spec: spec.ClusterSpec{KubernetesVersion: current[1:]}}
	for _, group := range []struct {
		role  spec.Role
		hosts string
	}{{spec.RoleControlPlane, "c1 c2 c3"}, {spec.RoleWorker, "w1 w2 w3 w4 w5"}} {
		g := spec.Group{Name: string(group.role), GroupSpec: spec.GroupSpec{Role: group.role}}
		for name := range strings.FieldsSeq(group.hosts) {
			g.Hosts = append(g.Hosts, spec.Host{Name: name, Address: name})
		}
		cluster.Spec.InstanceGroups = append(cluster.Spec.InstanceGroups, g)
	}
	all := seatsOf(cluster, recorded)
	for _, s := range all {
		s.machine = &bootstrap.Machine{}
		s.machine.Cluster = cluster
	}
	return cluster, all
}

func joinAt(version string, ss ...*seat) {
	for _, s := range ss {
		s.machine.Member = bootstrap.Member{Name: s.Name, Stage: bootstrap.Finished, Version: version, Kubelet: version}
	}
}

func names(ss seats) string {
	var all []string
	for _, s := range ss {
		all = append(all, s.Name)
	}
	return strings.Join(all, " ")
}

func TestAClusterIsStartedOnlyOnce(t *testing.T) {
	for name, test := range map[string]struct {
		edit    func(seats)
		founded bool
		want    string
	}{
		"bare hosts":           {func(seats) {}, false, "c1"},
		"an interrupted start": {func(ss seats) { ss[1].machine.Member = bootstrap.Member{Stage: bootstrap.Joining, Founder: true} }, false, "c2"},
		"the first is rebuilt": {func(ss seats) { joinAt(current, ss[2]) }, true, "none"},
		"all are replaced":     {func(ss seats) { joinAt(current, ss[8]) }, true, "none"},
		"all are lost":         {func(seats) {}, true, "its data is not there"},
	} {
		_, all := bare(store.Host{Host: spec.Host{Name: "c0", Address: "c0"}, Role: spec.RoleControlPlane})
		test.edit(all)
		got := "none"
		if founder, err := chooseFounder(all, spec.RoleControlPlane, test.founded); err != nil {
			got = err.Error()
		} else if founder != nil {
			got = founder.Name
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestMembersThatAreBehind(t *testing.T) {
	_, all := bare()
	joinAt(current, all...)
	all[1].machine.Member.Kubelet = old
	joinAt(old, all[4])
	if late, err := behind(all, current, true); err != nil || names(late) != "c2 w2" {
		t.Errorf("got %s, %v", names(late), err)
	}
	joinAt(old, all[0])
	all[0].machine.Member.Upgrading = current
	if _, err := behind(all[:1], old, true); err == nil {
		t.Error("an upgrade that is half done can be taken back")
	}
	for version, want := range map[string]string{current: "run `lazuli cluster upgrade`", old: "cannot go back", "v1.35.0": "to 1.34 first"} {
		if _, err := behind(all, version, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", version, err, want)
		}
	}
}

func TestKubeletsAreUpgradedWithinTheBounds(t *testing.T) {
	cluster, all := bare()
	joinAt(old, all...)
	joinAt(current, all[:2]...)
	all[1].machine.Member.Cordoned = true
	for bound, want := range map[*intstr.IntOrString]string{
		nil:                           "[c2 c3 w1 w2 w3 w4 w5]",
		new(intstr.FromInt32(0)):      "[c2 c3 w1 w2 w3 w4 w5]",
		new(intstr.FromString("70%")): "[c2 c3 w1 w2+w3+w4 w5]",
	} {
		cluster.Spec.RollingUpdate.MaxUnavailable = bound
		var got []string
		for _, batch := range batches(cluster, all) {
			got = append(got, strings.ReplaceAll(names(batch), " ", "+"))
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%v: got %v, want %s", bound, got, want)
		}
	}
}

func TestAWorkingHostLeavesOnlyAfterOthersHaveJoined(t *testing.T) {
	_, all := bare(store.Host{Host: spec.Host{Name: "working", Address: "1"}}, store.Host{Host: spec.Host{Name: "dead", Address: "2"}},
		store.Host{Host: spec.Host{Name: "w1", Address: "3"}}, store.Host{Host: spec.Host{Name: "renamed", Address: "w2"}})
	joinAt(current, all[8:]...)
	all[9].machine = nil
	if got := names((&Site{seats: all}).leavingFirst()); got != "dead w1 renamed" {
		t.Errorf("got %s", got)
	}
}

func TestWorkersTryServingControlPlanesFirstAndSpread(t *testing.T) {
	_, all := bare(store.Host{Host: spec.Host{Name: "c0", Address: "c0"}, Role: spec.RoleControlPlane})
	joinAt(current, all[1], all[2], all[8])
	starts := map[string]bool{}
	for _, worker := range all.of(spec.RoleWorker) {
		got := apiAddresses(worker, all.of(spec.RoleControlPlane), "192.0.2.1")
		starts[got[1]] = true
		if slices.Sort(got[1:3]); !slices.Equal(got, []string{"192.0.2.1", "c2", "c3", "c0", "c1"}) {
			t.Errorf("%s: got %v", worker.Name, got)
		}
	}
	if len(starts) != 2 {
		t.Errorf("all start at %v", starts)
	}
}

func TestOnlyOurLabelsAndTaintsAreTakenAway(t *testing.T) {
	theirs := corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoExecute}}}}
	theirs.Labels = map[string]string{"theirs": "x"}
	n := theirs.DeepCopy()
	group := &spec.Group{GroupSpec: spec.GroupSpec{
		Role: spec.RoleControlPlane, Labels: map[string]string{"ours": "y"}, Taints: []spec.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}},
	}}
	if !markNode(n, group) || markNode(n, group) || len(n.Spec.Taints) != 3 || n.Labels["ours"] != "y" {
		t.Errorf("got %+v", n)
	}
	group.Labels, group.Taints, group.Schedulable = nil, nil, true
	n.Labels[corev1.LabelNodeExcludeBalancers] = ""
	theirs.Annotations = map[string]string{}
	if changed, diff := markNode(n, group), cmp.Diff(&theirs, n); !changed || diff != "" {
		t.Errorf("changed is %t; (-want +got):\n%s", changed, diff)
	}
}
