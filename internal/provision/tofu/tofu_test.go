//go:build linux

package tofu

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
	"github.com/lazuli-k8s/lazuli/internal/testbed/sshbed"
)

func (b *bed) recordKeys(addresses ...string) {
	b.update(func(record *store.Record) {
		for _, address := range addresses {
			record.HostKeys[address] = "key"
		}
	})
}

func (b *bed) recordedKeys() []string { return slices.Sorted(maps.Keys(b.record().HostKeys)) }

func TestMachinesAreMadeGrownShrunkAndDestroyed(t *testing.T) {
	b := newBed(t)
	must(t, b.destroy(false))
	const created = "[create machine[cp-1] create machine[w-1] create script]"
	preview, err := b.try(t.Context(), true)
	must(t, err)
	b.want("a first preview", fmt.Sprint(names(preview), b.changes, filesIn(b.dir), len(b.record().Module)), "nil"+created+"0")
	b.want("the hosts of no apply", b.hosts(), "nil")

	b.want("the worker", b.apply().Group("w").Hosts, "[{w-1 192.0.2.11 192.0.2.11 22 root }]")
	b.want("the changes", b.changes, created)
	b.want("the machines", filesIn(b.dir), "cp-1 w-1")
	b.want("the caller's cluster", names(b.cluster), "")

	before := string(b.record().Module)
	b.apply()
	b.want("a second apply's changes", b.changes, "[]")
	b.want("its record", string(b.record().Module), before)

	b.workers(2)
	b.want("the grown cluster", names(b.apply()), "cp-1 w-1 w-2")
	b.want("leaving", b.left, "[]")
	b.recordKeys("192.0.2.21:22", "192.0.2.11:22", "192.0.2.12:22", "bastion:22")

	b.workers(1)
	preview, err = b.try(t.Context(), true)
	must(t, err)
	b.want("a preview of shrinking", fmt.Sprint(names(preview), b.changes, b.left), "cp-1 w-1[destroy machine[w-2]] [cp-1 w-1 of cp-1 w-1 w-2]")
	b.want("the hosts after it", b.hosts(), "cp-1 w-1 w-2")
	b.apply()
	b.want("leaving", b.left, "[cp-1 w-1 of cp-1 w-1 w-2]")
	b.want("the machines", filesIn(b.dir), "cp-1 w-1")
	b.want("the keys", b.recordedKeys(), "[192.0.2.11:22 192.0.2.21:22 bastion:22]")

	must(t, b.destroy(true))
	b.want("a preview of destroying", fmt.Sprint(b.changes, filesIn(b.dir)), strings.ReplaceAll(created, "create", "destroy")+"cp-1 w-1")
	must(t, b.destroy(false))
	b.want("what is left", fmt.Sprint(filesIn(b.dir), b.recordedKeys(), b.hosts()), "[bastion:22]nil")
	b.want("the user's folder", filesIn(b.module), "main.tf")
}

func TestAReplacedMachineLeavesFirstAndLosesItsKey(t *testing.T) {
	b := newBed(t)
	b.apply()
	b.recordKeys("192.0.2.21:22", "192.0.2.11:22")
	b.cluster.Group("w").Machines.Image = "new"

	err := b.with(false, func(r *run.Run) error {
		_, err := converge(t.Context(), r, func(context.Context, *spec.Cluster) error { return errors.New("a budget forbids it") })
		return err
	})
	wantError(t, err, "w-1 could not leave", "a budget forbids it")
	b.want("the changes", b.changes, "[]")

	// The apply that replaces it fails later on, and must not make the next one overlook the new machine.
	b.values["script"] = "false"
	b.refused("tofu apply failed")
	b.want("leaving", b.left, "[cp-1 of cp-1 w-1]")
	b.want("the changes", b.changes, "[replace machine[w-1] (triggers_replace)]")
	b.want("the hosts meanwhile", b.hosts(), "cp-1")
	delete(b.values, "script")
	b.want("the hosts", names(b.apply()), "cp-1 w-1")
	b.want("the keys", b.recordedKeys(), "[192.0.2.21:22]")
}

func TestTheLastControlPlaneIsNotReplaced(t *testing.T) {
	b := newBed(t)
	b.apply()
	b.cluster.Group("cp").Machines.Image = "new"
	b.refused("cp-1", "no ControlPlane host", "Nothing was changed")
	b.want("changes and leaving", fmt.Sprint(b.changes, b.left), "[] []")

	b.update(func(record *store.Record) {
		record.Founded, record.Hosts = false, []store.Host{{Host: spec.Host{Name: "cp-1"}}, {Host: spec.Host{Name: "w-1"}}}
	})
	b.apply()
	b.want("before there is a cluster", fmt.Sprint(b.changes, b.left, len(b.record().Hosts)), "[replace machine[cp-1] (triggers_replace)] [] 1")
}

func TestAGroupMayBeRemovedFromTheSpec(t *testing.T) {
	b := newBed(t)
	b.apply()
	b.cluster.Spec.InstanceGroups = b.cluster.Spec.InstanceGroups[:1]
	b.want("the hosts", names(b.apply()), "cp-1")
	b.want("leaving", b.left, "[cp-1 of cp-1 w-1]")
}

func TestAnOutputThatIsKnownLateMayGrowButNotShrink(t *testing.T) {
	b := newBed(t)
	b.edit("machine in local.machines : name => {", `machine in local.machines : (timestamp() == "" ? "" : name) => {`)
	b.apply()
	b.workers(2)
	b.want("the hosts", fmt.Sprint(names(b.apply()), b.left), "cp-1 w-1 w-2[]")
	b.workers(1)
	b.refused("cannot tell which hosts remain")
	b.want("the machines", filesIn(b.dir), "cp-1 w-1 w-2")
}

func TestWhatAFailedApplyMadeIsDestroyed(t *testing.T) {
	b := newBed(t)
	b.values["script"] = "echo the quota is used up; exit 3"
	b.refused("main.tf:", "terraform_data.script", "the quota is used up")
	b.want("the changes", b.changes, "[create machine[cp-1] create machine[w-1]]")

	write(t, b.dir+"/w-1/obstacle", "")
	wantError(t, b.destroy(false), "not empty")
	must(t, os.Remove(b.dir+"/w-1/obstacle"))
	must(t, b.destroy(false))
	b.want("the machines", filesIn(b.dir), "")
}

// whileRunning has the next apply's script wait, and calls meanwhile once it does.
func (b *bed) whileRunning(meanwhile func()) {
	dir := b.t.TempDir()
	b.values["script"] = fmt.Sprintf("cd '%s'; touch running; for i in $(seq 1200); do [ -e go ] && exit; sleep 0.05; done", dir)
	go func() {
		for filesIn(dir) == "" && b.t.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		meanwhile()
		_ = os.WriteFile(dir+"/go", nil, 0o600)
	}()
}

func TestAnInterruptedApplyKeepsItsState(t *testing.T) {
	b := newBed(t)
	ctx, cancel := context.WithCancel(t.Context())
	over := make(chan struct{})
	b.whileRunning(func() {
		cancel()
		<-over
	})
	_, err := b.try(ctx, false)
	if close(over); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	delete(b.values, "script")
	b.apply() // Making a machine twice would fail.
	b.want("the changes of the second run", b.changes, "[replace script (triggers_replace)]")
}

func TestAStateThatCannotBeStoredIsTakenUpLater(t *testing.T) {
	b := newBed(t)
	session := make(chan *store.Session, 1)
	b.whileRunning(func() { _ = (<-session).Close() })
	err := b.with(false, func(r *run.Run) error {
		session <- r.State
		_, err := converge(t.Context(), r, b.leaving)
		return err
	})
	wantError(t, err, "could not be stored", workspaceOf(b.record()))

	for _, dryRun := range []bool{true, false} {
		_, err := b.try(t.Context(), dryRun)
		must(t, err)
		b.want("the changes", b.changes, "[]")
	}
	b.want("the workspace", filesIn(workspaceOf(b.record())), "")

	write(t, workspaceOf(b.record())+"/"+stateFile, `{"lineage": "another", "serial": 99}`)
	b.apply()
	if len(b.changes) > 0 || !strings.Contains(b.log.String(), "does not follow from the stored one") {
		t.Errorf("a foreign state gave %v and\n%s", b.changes, &b.log)
	}
}

func TestSecretsArriveAsTextAndAreShownNowhere(t *testing.T) {
	b := newBed(t)
	const token = "hunter2 \"q\" ${var.dir} $(id) and words enough to be wrapped by a terminal of eighty columns, as errors are\n<second-hunter2>"
	b.cluster.Spec.OpenTofu.Secrets = []spec.EnvVar{{Name: "token", Value: spec.Source{Inline: token}}}
	b.cluster.Spec.OpenTofu.Env = []spec.EnvVar{{Name: "LOGIN", Value: spec.Source{Inline: `{"key": "env-hunter2"}`}}}
	b.values["script"] = fmt.Sprintf(`printf %%s "$TOKEN" >'%[1]s/token'; cat /proc/$PPID/cmdline >'%[1]s/arguments'
echo $(stat -c %%a *.tfvars.json "$TF_DATA_DIR/..") $CHECKPOINT_DISABLE $NAME >'%[1]s/facts'
echo "$TOKEN"; echo "$LOGIN" | cut -d'"' -f4; printf %%s "$TOKEN" | base64 -w0; exit 1`, b.dir)
	shown := b.refused(hidden) + b.log.String()
	read := func(name string) string {
		text, err := os.ReadFile(b.dir + "/" + name)
		must(t, err)
		return string(text)
	}
	b.want("the token", read("token"), token)
	b.want("modes, version checks and the name", read("facts"), "600 700 1 demo\n")

	b.edit(`variable "token" { default = "" }`, "variable \"token\" {\nvalidation {\ncondition = var.token == \"\"\nerror_message = \"Not ${jsonencode(var.token)}.\"\n}\n}")
	shown += b.refused("Not") + b.log.String() + read("arguments")
	if strings.Contains(shown, "hunter2") || strings.Contains(shown, "aHVudGVy") || !strings.Contains(shown, "apply\x00-json") {
		t.Errorf("a secret is in:\n%s", shown)
	}
}

func TestMistakesAreFoundBeforeAnythingIsMade(t *testing.T) {
	for want, spoil := range map[string]func(*bed){
		`"scripts", which the module does not declare`: func(b *bed) { b.values["scripts"] = "" },
		"which Lazuli sets":                            func(b *bed) { b.values["node_groups"] = 1 },
		`"dir" is not set`:                             func(b *bed) { delete(b.values, "dir") },
		"ssh_ports":                                    func(b *bed) { b.values["ssh_ports"] = "22" },
		"no output named hosts":                        func(b *bed) { b.edit(`output "hosts"`, `output "nodes"`) },
		`hosts["w-1"] has a wrong group`:               func(b *bed) { b.edit("= machine.group", `= "x"`) },
		`has the attribute "ip"`:                       func(b *bed) { b.edit("address     = machine.address", "ip = machine.address") },
		"main.tf:3":                                    func(b *bed) { b.edit(`variable "cluster_name"`, `varible "cluster_name"`) },
		"there is no folder":                           func(b *bed) { b.cluster.Spec.OpenTofu.Module += "s" },
		"more than 256 MiB":                            func(b *bed) { write(b.t, b.module+"/big", ""); must(b.t, os.Truncate(b.module+"/big", 1<<30)) },
	} {
		t.Run(want, func(t *testing.T) {
			b := newBed(t)
			spoil(b)
			b.refused(want)
			b.want("machines and state", fmt.Sprint(filesIn(b.dir), len(b.record().Module)), "0")
		})
	}
}

func TestAWrongOutputAfterApplyLosesNoState(t *testing.T) {
	b := newBed(t)
	b.edit("= machine.address", "= terraform_data.machine[name].id")
	b.refused(`hosts["cp-1"] has a wrong address`)
	must(t, b.destroy(false))
	b.want("the machines", filesIn(b.dir), "")
}

func TestAModuleAsPeopleKeepIt(t *testing.T) {
	b := newBed(t)
	write(t, b.module+"/../shared/main.tf", `output "text" { value = file("${path.module}/text") }`)
	write(t, b.module+"/../shared/text", "shared")
	write(t, b.module+"/terraform.tfstate", "the user's own")
	write(t, b.module+"/.terraform/terraform.tfstate", "the user's own")
	write(t, b.module+"/terraform.tfvars", `dir = "/nowhere"`)
	write(t, b.module+"/more.tf", `
module "shared" { source = "../shared" }
terraform {
  backend "local" { path = "`+b.dir+`/own.tfstate" }
  encryption {
    key_provider "pbkdf2" "own" {
      passphrase = var.token
      iterations = 200000
    }
    method "aes_gcm" "own" { keys = key_provider.pbkdf2.own }
    state { method = method.aes_gcm.own }
    plan { method = method.aes_gcm.own }
  }
}`)
	b.values["script"], b.values["token"] = "touch written", "a passphrase that is long enough"
	before := filesIn(b.module)
	b.apply()
	b.apply()
	b.want("changes, hosts and machines", fmt.Sprint(b.changes, b.hosts(), ", ", filesIn(b.dir)), "[]cp-1 w-1, cp-1 w-1")
	b.want("the user's folder", filesIn(b.module), before)
	b.want("its neighbour", filesIn(b.module+"/../shared"), "main.tf text")
	if state := string(b.record().Module); !strings.Contains(state, "encrypted_data") {
		t.Errorf("the state is not encrypted: %s", state)
	}
}

func TestAModuleFromGit(t *testing.T) {
	b := newBed(t)
	repository := t.TempDir()
	b.edit(`variable "dir"`, "module \"inner\" { source = \"./inner\" }\n"+`variable "dir"`)
	write(t, b.module+"/inner/main.tf", `output "one" { value = 1 }`)
	must(t, os.CopyFS(repository+"/cluster", os.DirFS(b.module)))
	git := exec.CommandContext(t.Context(), "sh", "-ec", "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a; git tag v1")
	git.Dir, git.Env = repository, []string{"PATH=" + os.Getenv("PATH")}
	must(t, git.Run())
	b.cluster.Spec.OpenTofu.Module = "git::file://" + repository + "//cluster?ref=v1"
	b.want("the hosts", names(b.apply()), "cp-1 w-1")
}

func TestApplyWaitsForNewHostsThroughTheModulesBastion(t *testing.T) {
	b, key := newBed(t), sshbed.NewKey(t)
	b.cluster.Spec.InstanceGroups = append(b.cluster.Spec.InstanceGroups, spec.Group{Name: "jump", GroupSpec: spec.GroupSpec{Role: spec.RoleBastion}})
	b.cluster.Default()
	b.cluster.Spec.SSH.PrivateKey = &spec.Source{Inline: key.PEM}
	servers, ports := map[string]*sshbed.Server{}, map[string]int32{}
	for name, refusals := range map[string]int32{"cp-1": 0, "w-1": 1, "jump-1": 0} {
		servers[name] = sshbed.Start(t, sshbed.Config{HostKeys: []ssh.Signer{sshbed.NewKey(t)}, Authorized: key.PublicKey(), Refusals: refusals})
		ports[name] = servers[name].Port
	}
	b.values["ssh_ports"] = ports
	apply := func(want string) {
		t.Helper()
		must(t, b.with(false, func(r *run.Run) error {
			cluster, err := Apply(t.Context(), r, b.leaving)
			b.want("the hosts", names(cluster), "cp-1 w-1")
			return err
		}))
		b.want("keys, the worker's connections, and tunnels", fmt.Sprint(len(b.recordedKeys()), servers["w-1"].Connections.Load(), servers["jump-1"].Tunnels.Load()), want)
	}
	apply("3 2 3")
	apply("3 2 3")
	b.cluster.Group("jump").Machines.Image = "new"
	servers["jump-1"].Configure(sshbed.Config{HostKeys: []ssh.Signer{sshbed.NewKey(t)}, Authorized: key.PublicKey()})
	apply("3 2 4")
}

func TestAClosedTerminalIsAnInterrupt(t *testing.T) {
	if os.Getenv("LAZULI_TEST_TERMINAL") != "" {
		ctx, release := outliveTerminal(t.Context())
		if _, err := fmt.Println("to nobody"); !errors.Is(err, syscall.EPIPE) {
			os.Exit(1)
		}
		must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
		<-ctx.Done()
		release()
		os.Exit(7)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // A child would inherit nohup's choice.
	defer signal.Reset(syscall.SIGHUP)
	reader, writer, err := os.Pipe()
	must(t, errors.Join(err, reader.Close()))
	defer writer.Close()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.Stdout = append(os.Environ(), "LAZULI_TEST_TERMINAL=1", "TMPDIR="+t.TempDir()), writer
	if err := child.Run(); child.ProcessState.ExitCode() != 7 {
		t.Errorf("got %v, want the status of a run that came to its end", err)
	}
}
