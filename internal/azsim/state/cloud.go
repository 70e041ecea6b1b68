// Package state is the simulated Azure itself: what exists, which writes are
// refused and what a write changes. It does no I/O and keeps no timers, and it
// is not safe for concurrent use.
package state

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
)

type doc = jsondoc.Doc

// The provisioning states.
const (
	Succeeded = "Succeeded"
	Creating  = "Creating"
	Updating  = "Updating"
	Deleting  = "Deleting"
	Failed    = "Failed"
)

// Resource is a top-level resource; a share, container, blob or DNS record; or an
// instance, NIC or public IP of a scale set. Other children live inside their parent's document.
type Resource struct {
	ID    arm.ID
	Key   string
	State string
	// Accepted is what reads show. Landed is what carries traffic: it lags
	// while a write runs or after one failed, and is nil before the first.
	Accepted, Landed *Content

	etag     string
	version  int
	serial   int // orders lists
	running  *Change
	links    []link
	claims   []claim
	rendered map[Form][]byte

	// created is when a client made it, and zero for what was staged.
	created time.Time

	nextInstance   int // scale sets never reuse an instance ID
	instanceWrites int
}

// Content is one version of a resource. It never changes once stored.
type Content struct {
	Doc  doc
	view any
}

// View returns the typed reading of content, made once.
func View[T any](content *Content, read func(doc) T) T {
	typed, ok := content.view.(T)
	if !ok {
		typed = read(content.Doc)
		content.view = typed
	}
	return typed
}

// Cloud holds every resource.
type Cloud struct {
	// Assume may be changed between calls.
	Assume Assumptions
	// Lenient skips validation and limits.
	Lenient bool
	// StorageSuffix ends the host names of storage accounts.
	StorageSuffix string
	// BlobEndpoint, if set, gives an account's blob endpoint in place of such a host.
	BlobEndpoint func(account string) string
	// Tenant is the directory of identities, and ClientPrincipal the one principal in it that is no resource.
	Tenant, ClientPrincipal string
	// PrincipalDelay and RightsDelay are how long a client's new principal is unknown, and its new assignment without effect.
	PrincipalDelay, RightsDelay time.Duration

	seed   uint64
	limits Limits
	casing Casing
	random *rand.ChaCha8
	now    func() time.Time
	serial int

	resources map[string]*Resource
	lists     map[string][]*Resource // by the key of a list, and by type; in order of creation
	referrers map[string]map[string]*Resource
	claims    map[claim]*Resource
	// memberCount is the number of NIC references to a key, kept so that joining a pool need not count.
	memberCount map[string]int

	// blobTrouble is the error code that attaching a blob ends with, by its URI in lower case.
	blobTrouble map[string]string

	lowestFree map[addressRange]netip.Addr
	lastPublic map[netip.Prefix]netip.Addr
}

// New returns an empty cloud whose GUIDs follow from seed.
func New(seed uint64, now func() time.Time) *Cloud {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	return &Cloud{
		seed:        seed,
		limits:      Limits{}.withDefaults(),
		random:      rand.NewChaCha8(key),
		now:         now,
		resources:   map[string]*Resource{},
		lists:       map[string][]*Resource{},
		referrers:   map[string]map[string]*Resource{},
		claims:      map[claim]*Resource{},
		memberCount: map[string]int{},
		blobTrouble: map[string]string{},
		lowestFree:  map[addressRange]netip.Addr{},
		lastPublic:  map[netip.Prefix]netip.Addr{},
	}
}

// SetLimits replaces the limits.
func (c *Cloud) SetLimits(limits Limits) { c.limits = limits.withDefaults() }

// SetCasing changes how answers spell IDs.
func (c *Cloud) SetCasing(casing Casing) {
	c.casing = casing
	for _, r := range c.resources {
		r.rendered = nil
	}
}

// Lookup returns the resource with the key, or nil.
func (c *Cloud) Lookup(key string) *Resource { return c.resources[key] }

// OfType returns every resource of a type. The caller must not change the slice.
func (c *Cloud) OfType(t arm.Type) []*Resource { return c.lists[string(t)] }

// GUID returns the next GUID of the seeded sequence.
func (c *Cloud) GUID() string { return uuid.Must(uuid.NewRandomFromReader(c.random)).String() }

func (c *Cloud) timestamp() string { return c.now().UTC().Format(time.RFC3339) }

func (c *Cloud) youngerThan(r *Resource, age time.Duration) bool {
	return c.now().Before(r.created.Add(age))
}

func listsOf(id arm.ID) []string {
	lists := []string{string(id.Type)}
	switch id.Type {
	case arm.ResourceGroups:
		return lists
	case arm.ScaleSetNICs:
		lists = append(lists, id.Ancestor(1).Below(arm.AllScaleSetNICs).Key())
	case arm.ScaleSetPublicIPs:
		lists = append(lists, id.Ancestor(1).Below(arm.AllScaleSetPublicIPs).Key())
	default:
	}
	return append(lists, id.List().Key())
}

func (c *Cloud) insert(id arm.ID) *Resource {
	c.serial++
	r := &Resource{ID: id, Key: id.Key(), State: Succeeded, serial: c.serial}
	c.resources[r.Key] = r
	for _, list := range listsOf(id) {
		c.lists[list] = append(c.lists[list], r)
	}
	return r
}

func (c *Cloud) remove(r *Resource) {
	if c.resources[r.Key] != r {
		return // It went with another.
	}
	if removed := kinds[r.ID.Type].removed; removed != nil {
		removed(c, r)
	}
	c.removeAssignmentsOn(r)
	c.setContent(r, nil, nil)
	delete(c.resources, r.Key)
	for _, list := range listsOf(r.ID) {
		at := position(c.lists[list], r.serial)
		if c.lists[list] = slices.Delete(c.lists[list], at, at+1); len(c.lists[list]) == 0 {
			delete(c.lists, list)
		}
	}
}

// position finds the first resource whose serial is at least serial.
func position(list []*Resource, serial int) int {
	at, _ := slices.BinarySearchFunc(list, serial, func(r *Resource, serial int) int { return r.serial - serial })
	return at
}

// store creates or replaces a resource at once, with no checks.
func (c *Cloud) store(id arm.ID, body doc) *Resource {
	r := c.resources[id.Key()]
	if r == nil {
		r = c.insert(id)
	} else if r.Landed != nil && r.Landed.Doc.Equal(body) {
		return r
	}
	content := &Content{Doc: body}
	c.setContent(r, content, content)
	c.renewETag(r)
	return r
}

// amend makes a change that Azure itself makes, to both versions of a resource.
func (c *Cloud) amend(r *Resource, change func(doc)) {
	amended := func(content *Content) *Content {
		if content == nil {
			return nil
		}
		body := content.Doc.Clone()
		change(body)
		return &Content{Doc: body}
	}
	accepted := amended(r.Accepted)
	landed := accepted
	if r.Landed != r.Accepted {
		landed = amended(r.Landed)
	}
	c.setContent(r, accepted, landed)
}

func (c *Cloud) renewETag(r *Resource) {
	r.version++
	r.rendered = nil
	switch kinds[r.ID.Type].etags {
	case guidETags:
		r.etag = `W/"` + c.GUID() + `"`
	case countedETags:
		r.etag = `"` + strconv.Itoa(r.version) + `"`
	case hexETags:
		r.etag = fmt.Sprintf(`"0x8D%013X"`, c.random.Uint64()>>12)
	case plainETags:
		r.etag = c.GUID()
	case noETags:
	}
	if r.ID.Type == arm.PrivateLinkServices {
		c.renewLinkedETags(r)
	}
}

// ETag returns the present ETag, or "" for a type that has none.
func (r *Resource) ETag() string { return r.etag }

func (r *Resource) setState(state string) {
	r.State = state
	r.rendered = nil
}
