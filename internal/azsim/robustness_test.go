package azsim_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
)

func TestImportsNothingOfTheProviderOrTheSDK(t *testing.T) {
	const module = `"github.com/lazuli-k8s/lazuli/`
	files := 0
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		files++
		for _, imported := range file.Imports {
			name := imported.Path.Value
			if strings.HasPrefix(name, module) && !strings.HasPrefix(name, module+"internal/azsim") || strings.HasPrefix(name, `"github.com/Azure/`) {
				t.Errorf("%s imports %s", path, name)
			}
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Fatalf("read %d files: %v", files, err)
	}
}

// damage replaces one value somewhere in a document with one of the wrong kind.
func damage(random *rand.Rand, d doc) {
	objects := []doc{d}
	for i := 0; i < len(objects); i++ {
		for _, key := range objects[i].Keys() {
			if objects = append(objects, objects[i].Objs(key)...); len(objects[i].Obj(key)) > 0 {
				objects = append(objects, objects[i].Obj(key))
			}
		}
	}
	victim := objects[random.IntN(len(objects))]
	if keys := victim.Keys(); len(keys) > 0 {
		junk := []any{nil, "", "x", -1, true, doc{}, []doc{{}}, []string{"x"}, nsgID, ref(poolID), ref(ipID), ref(azsim.ID(azsim.ResourceGroups))}
		victim.Set(keys[random.IntN(len(keys))], junk[random.IntN(len(junk))])
	}
}

func TestDamagedBodiesNeverBreakTheSimulator(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := start(t, azsim.Options{Lenient: seed%3 == 1})
		packet := azsim.Packet{Address: r.publicIP("ip"), Port: 80}
		r.stage(lbID, withRules(rule(80, nil)))
		r.stage(nsgID, securityGroup(securityRule(500, nil)))
		r.stage(tableID+"/routes/a", route("a", "10.1.0.0/24", "10.224.0.4"))
		vm, instance := r.vm(azsim.VM{Name: "vm", PublicIP: true}), r.scaleSet(azsim.ScaleSet{Name: "set", Count: 1, PublicIPs: true})[0]
		r.join([]azsim.Node{vm, instance}, poolID)
		r.stage(natSubnetID, r.subnetWithPolicies(natSubnetID, "Disabled"))
		r.stage(linkID, link(lbID+"/frontendIPConfigurations/ip"))
		r.must(r.AddEndpointConnection(linkID, "client"))
		ids := []string{linkID, lbID, poolID, ipID, nsgID, tableID, networkID, setID, vm.ID, vm.NIC, instance.ID}
		for range 100 {
			id := ids[random.IntN(len(ids))]
			if !r.Exists(id) {
				continue
			}
			body := r.doc(id)
			damage(random, body)
			if seed%3 == 2 {
				r.must(r.Overwrite(id, string(body.JSON())))
			}
			_ = r.Put(id, json.RawMessage(body.JSON())) // Any answer will do, but no panic.
			r.Reach(packet)
			r.Nodes()
		}
		for _, id := range []string{connectionID, linkID} {
			r.do(http.MethodDelete, id, nil)
		}
		r.migrate(lbID) // A panic would break off the call, which fails the test.
		if got := r.metadata(r.MetadataURL(), "instance?api-version=2021-10-01"); got.status >= http.StatusInternalServerError {
			t.Errorf("seed %d: metadata gave %s", seed, got.raw)
		}
		var dump bytes.Buffer
		r.must(r.Dump(&dump))
	}
}

func TestDamagedClusterWritesNeverBreakTheSimulator(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := start(t, azsim.Options{Lenient: seed%3 == 1})
		for _, w := range clusterWrites {
			for range 8 {
				body := w.body.Clone()
				damage(random, body)
				r.put(w.id, body) // A panic would break off the call, which fails the test.
			}
			r.put(w.id, w.body)
			r.Machines()
		}
		r.remove(groupID)
	}
}

func TestConcurrentConditionalWritesLoseNothing(t *testing.T) {
	const writers = 10
	r := start(t, azsim.Options{})
	landed := 0 // Hooks never overlap, so this needs no lock.
	r.AfterWrite(func(azsim.Write) { landed++ })
	var group errgroup.Group
	for i := range writers {
		group.Go(func() error {
			for {
				read, err := r.try(t.Context(), http.MethodGet, nsgID, nil)
				if err != nil {
					return err
				}
				rules := append(read.body.Props().Objs("securityRules"), securityRule(500+i, nil))
				got, err := r.try(t.Context(), http.MethodPut, nsgID, securityGroup(rules...), "If-Match", read.header.Get("ETag"))
				if err != nil || got.status == http.StatusOK {
					return err
				}
				if got.status != http.StatusPreconditionFailed && got.status != http.StatusTooManyRequests {
					return fmt.Errorf("got %d %s", got.status, got.raw)
				}
			}
		})
	}
	r.must(group.Wait())
	r.idle()
	equal(t, "rules", len(r.List(azsim.SecurityRules)), writers)
	equal(t, "hook calls", landed, writers)
}

// Allocations stand in for time, which a shared machine cannot measure.
func TestAnInstanceWriteCostsTheSameInALargeScaleSet(t *testing.T) {
	cost := func(size int) float64 {
		r := start(t, azsim.Options{})
		r.publicIP("ip")
		r.stage(lbID, withRules(many(50, plainRule)...))
		nodes := r.scaleSet(azsim.ScaleSet{Name: "set", Count: size})
		r.join(nodes, poolID)
		return testing.AllocsPerRun(5, func() {
			r.join(nodes[:1])
			r.join(nodes[:1], poolID)
		})
	}
	if small, large := cost(10), cost(1000); large > 1.2*small {
		t.Errorf("a write makes %.0f allocations among 10 instances and %.0f among 1,000", small, large)
	}
}

func TestTheManualListsEverySwitch(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join("..", "..", "docs", "simulator.md"))
	if err != nil {
		t.Fatal(err)
	}
	for field := range reflect.TypeFor[azsim.Assumptions]().Fields() {
		if !bytes.Contains(manual, []byte("`"+field.Name+"`")) {
			t.Errorf("docs/simulator.md does not explain %s", field.Name)
		}
	}
}

func TestDamagedStorageBodiesNeverBreakTheSimulator(t *testing.T) {
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := start(t, azsim.Options{Lenient: seed%3 == 1})
		vm, instance := r.vm(azsim.VM{Name: "vm"}), r.scaleSet(azsim.ScaleSet{Name: "set", Count: 1})[0]
		r.stage(diskID("a"), emptyDisk())
		r.stage(diskID("b"), copyOf(diskID("a")))
		r.stage(snapshotID("snap"), copyOf(diskID("a")))
		r.stage(accountID("acct"), account())
		r.stage(shareID("acct", "share"), quota(1))
		r.setDisks(vm, managed("a", 0), blob(1))
		r.setDisks(instance, managed("b", 0))
		ids := []string{diskID("a"), diskID("b"), snapshotID("snap"), accountID("acct"), shareID("acct", "share"), vm.ID, instance.ID}
		for i := range 100 {
			id := ids[random.IntN(len(ids))]
			body := r.doc(id)
			damage(random, body)
			if seed%3 == 2 {
				r.must(r.Overwrite(id, string(body.JSON())))
			}
			for _, target := range []string{id, fmt.Sprint(id, i)} {
				_ = r.Put(target, json.RawMessage(body.JSON())) // Any answer will do, but no panic.
			}
			r.DataDisks(vm.Name)
		}
		r.files(shareCall{method: http.MethodGet})
		r.dump()
		r.must(r.Delete(azsim.ID(azsim.ResourceGroups)))
	}
}
