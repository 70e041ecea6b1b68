package run

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

func TestStepsAtOnceGetTheStoredAuthorities(t *testing.T) {
	state, err := store.Open(t.Context(), t.TempDir(), store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	r := Run{Cluster: &spec.Cluster{}}
	r.Cluster.Default()
	if r.State, err = state.Lock(t.Context(), "demo"); err != nil {
		t.Fatal(err)
	}
	defer r.State.Close()

	var got [2]*pki.Authorities
	var steps errgroup.Group
	for i := range got {
		steps.Go(func() (err error) {
			got[i], err = r.Authorities(t.Context())
			return err
		})
	}
	if err := steps.Wait(); err != nil {
		t.Fatal(err)
	}
	record, err := state.Get(t.Context(), "demo")
	if err != nil {
		t.Fatal(err)
	}
	if *got[0] != *record.Authorities || *got[1] != *record.Authorities {
		t.Error("a step has authorities other than the stored ones")
	}
}
