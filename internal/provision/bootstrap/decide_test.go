package bootstrap

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/golden"
)

func request(role spec.Role) Request {
	cluster := &spec.Cluster{Spec: spec.ClusterSpec{KubernetesVersion: "1.34.3"}}
	cluster.Name = "demo"
	return Request{
		Config: node.Config{Cluster: cluster, Group: &spec.Group{GroupSpec: spec.GroupSpec{Role: role}}, Name: "a", Address: "192.0.2.1"},
		Access: pki.Access{Authority: "ours"},
	}
}

func wantError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", name, err, want)
	}
}

func TestMemberFormat(t *testing.T) {
	text, err := json.MarshalIndent(Member{
		Format: memberFormat, Cluster: "demo", Authority: AuthorityDigest("ours\n"), Name: "a", Address: "192.0.2.1", Role: spec.RoleControlPlane,
		Stage: Finished, Founder: true, Version: "v1.34.3", Kubelet: "v1.33.4", Upgrading: "v1.34.4", Cordoned: true,
		Settings: map[spec.PatchTarget]string{spec.TargetEtcd: "01"}, Names: []string{"k8s.example.com"},
	}, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	golden.Check(t, "member.json", string(text)+"\n")
}

func TestOnlyABareHostOrOurOwnIsAdmitted(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*Member)
		want string
	}{
		"a member":          {func(*Member) {}, ""},
		"bare":              {func(m *Member) { *m = Member{} }, ""},
		"a warm image":      {func(m *Member) { m.Stage, m.Authority, m.Name = Preparing, "", "template" }, ""},
		"made by hand":      {func(m *Member) { *m = Member{Stage: Foreign} }, "kubeadm reset"},
		"another name":      {func(m *Member) { m.Cluster = "other" }, "another cluster, named other"},
		"another authority": {func(m *Member) { m.Authority = AuthorityDigest("theirs") }, "another cluster"},
		"renamed":           {func(m *Member) { m.Name = "b" }, "cannot change in place"},
		"another role":      {func(m *Member) { m.Role = spec.RoleControlPlane }, "cannot change in place"},
		"half reset":        {func(m *Member) { m.Stage = Leaving }, "reset was interrupted"},
	} {
		member := Member{Cluster: "demo", Authority: AuthorityDigest("ours"), Name: "a", Address: "192.0.2.1", Role: spec.RoleWorker, Stage: Finished}
		test.edit(&member)
		wantError(t, name, member.admits(request(spec.RoleWorker)), test.want)
	}
}

func TestP05AControlPlaneNeedsNoBalancerToReachItself(t *testing.T) {
	for name, test := range map[string]struct {
		found  bool
		member Member
		want   string
	}{
		"founding":                {true, Member{Stage: Preparing}, "192.0.2.1 10.0.0.4"},
		"joining":                 {false, Member{Stage: Preparing}, "10.0.0.4 192.0.2.1"},
		"joined":                  {false, Member{Stage: Admitted}, "192.0.2.1 10.0.0.4"},
		"resuming a start":        {false, Member{Stage: Joining, Founder: true}, "192.0.2.1 10.0.0.4"},
		"a join is never a start": {true, Member{Stage: Joining}, "10.0.0.4 192.0.2.1"},
	} {
		m := Machine{Request: request(spec.RoleControlPlane), Member: test.member}
		m.Found, m.APIAddresses = test.found, []string{"10.0.0.4"}
		if got := strings.Join(m.apiAddresses(), " "); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestUpgradesGoOneMinorVersionAtATime(t *testing.T) {
	for to, want := range map[string]string{"v1.33.4": "", "v1.33.9": "", "v1.34.0": "", "v1.35.0": "to 1.34 first", "v1.33.2": "cannot go back", "v2.0.0": "one minor"} {
		wantError(t, to, CheckStep("v1.33.4", to), want)
	}
}

func TestKubeProxyWaitsForEnoughNewControlPlanes(t *testing.T) {
	cluster := request(spec.RoleControlPlane).Cluster
	cluster.Spec.InstanceGroups = []spec.Group{{GroupSpec: spec.GroupSpec{Role: spec.RoleControlPlane, Machines: &spec.Machines{Min: new(int32(3))}}}}
	for minors, want := range map[string]bool{"34": true, "33 33 33 34": false, "33 33 34 34": false, "33 34 34 34": true} {
		var nodes []corev1.Node
		for minor := range strings.FieldsSeq(minors) {
			nodes = append(nodes, corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1." + minor + ".3+built"}}})
		}
		if got := addonsMayFollow(cluster, nodes); got != want {
			t.Errorf("%s: got %t", minors, got)
		}
	}
}

func TestALearnerIsToldOfAllMembers(t *testing.T) {
	got := initialCluster(etcd.Members{{Name: "e1", Address: "192.0.2.1"}, {Address: "192.0.2.2", Learner: true}}, "e2", "192.0.2.2")
	if want := "e1=https://192.0.2.1:2380,e2=https://192.0.2.2:2380"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAHostsRecordIsHeldToWhatIsOnIt(t *testing.T) {
	const joined = `{"format": 1, "stage": "joined", "role": "Worker"}`
	for printed, want := range map[string]Stage{"\n": "", "used\n": Foreign, "used\n" + joined: Finished, "\n" + joined: Preparing} {
		if got, err := parseMember(printed); err != nil || got.Stage != want {
			t.Errorf("%q: got %q, %v; want %q", printed, got.Stage, err, want)
		}
	}
	for printed, want := range map[string]string{"\n{": "is damaged", "\n" + `{"format": 2, "stage": 1}`: "newer lazuli"} {
		_, err := parseMember(printed)
		wantError(t, printed, err, want)
	}
}
