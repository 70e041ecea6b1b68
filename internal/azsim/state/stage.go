package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
	"github.com/lazuli-k8s/lazuli/internal/azsim/view"
)

// This file changes state in ways that no client of Azure can.

// SetState forces a resource's provisioning state.
func (c *Cloud) SetState(id arm.ID, provisioningState string) *arm.Error {
	r, _, err := c.find(id)
	if err == nil {
		r.setState(provisioningState)
		c.renewETag(r)
	}
	return err
}

// Touch changes the ETag of a resource, or of a child's parent.
func (c *Cloud) Touch(id arm.ID) *arm.Error {
	r, _, err := c.find(id)
	if err == nil {
		c.renewETag(r)
	}
	return err
}

// Overwrite merges patch into a resource or child with no checks and no side effects.
func (c *Cloud) Overwrite(id arm.ID, patch doc) *arm.Error {
	r, child, err := c.find(id)
	if err != nil {
		return err
	}
	c.amend(r, func(d doc) {
		if child != nil {
			d = named(d.Props().Objs(childArray(id.Type)), id.Name())
		}
		if d != nil {
			d.Merge(patch)
		}
	})
	c.renewETag(r)
	return nil
}

// SetAddress moves the first IP configuration of the address's family on a machine's primary NIC.
func (c *Cloud) SetAddress(machine *Resource, address netip.Addr) error {
	nics := c.NICsOf(machine)
	if len(nics) == 0 {
		return fmt.Errorf("%s has no NIC", machine.ID)
	}
	body := nics[0].Accepted.Doc.Clone()
	for _, config := range body.Props().Objs("ipConfigurations") {
		if view.Address(config.Props().Str("privateIPAddress")).Is6() != address.Is6() {
			continue
		}
		config.Props()["privateIPAddress"] = address.String()
		if err := c.checkStatic(nics[0], config); err != nil {
			return err
		}
		c.store(nics[0].ID, body)
		return nil
	}
	return fmt.Errorf("%s has no address of the family of %s", nics[0].ID, address)
}

// Load adds or replaces the resources in a JSON array, taking them as they
// are. It creates the groups that they live in. On an error it loads nothing.
func (c *Cloud) Load(data []byte) error {
	var entries []json.RawMessage
	if err := json.Unmarshal(data, &entries); err != nil {
		return fmt.Errorf("want a JSON array of resources: %w", err)
	}
	ids, bodies := make([]arm.ID, len(entries)), make([]doc, len(entries))
	listed := map[string]bool{}
	for i, entry := range entries {
		var err error
		if ids[i], bodies[i], err = readEntry(entry); err != nil {
			return fmt.Errorf("resource %d: %w", i+1, err)
		}
		listed[ids[i].Key()] = true
	}
	for i, id := range ids {
		if set := id.Ancestor(1); len(id.Names) > 1 && !listed[set.Key()] && c.resources[set.Key()] == nil {
			return fmt.Errorf("resource %d: %s belongs to a %s that is missing; add %s", i+1, id, parentName(id), set)
		}
	}
	for i, id := range ids {
		if group := id.ResourceGroup(); c.resources[group.Key()] == nil && hasLocation(id.Type) {
			location := strings.Replace(bodies[i].Str("location"), globalLocation, Regions()[0].Name, 1)
			c.store(group, doc{"id": group.String(), "name": id.Group, "type": string(arm.ResourceGroups), "location": location})
		}
		c.store(id, bodies[i])
	}
	for _, instance := range c.OfType(arm.ScaleSetVMs) {
		set := c.resources[arm.Root(instance.Key)]
		number, _ := strconv.Atoi(instance.ID.Name())
		set.nextInstance = max(set.nextInstance, number+1)
	}
	return nil
}

func parentName(id arm.ID) string {
	switch {
	case id.Type.Provider() == arm.Storage:
		return "storage account"
	case id.Type.IsDNS():
		return "zone"
	}
	return "scale set"
}

func readEntry(entry []byte) (arm.ID, doc, error) {
	body, err := jsondoc.Parse(entry)
	if err != nil {
		return arm.ID{}, nil, err
	}
	id, err := arm.Parse(body.Str("id"))
	if err != nil {
		return id, nil, err
	}
	k, modelled := kinds[id.Type]
	if !modelled || id.IsList() || id.Group == "" && !id.Type.IsRole() {
		return id, nil, fmt.Errorf("the simulator does not store %s on its own; put a child inside its parent, and remove other types", id)
	}
	if location := body.Str("location"); location != "" {
		body["location"] = regionName(location)
	} else if hasLocation(id.Type) {
		return id, nil, errors.New(id.String() + ` has no "location"`)
	}
	body.Default(doc{"name": id.Name(), "type": string(id.Type)})
	body["id"] = id.String()
	stripDerived(k, body)
	for _, array := range k.children {
		for _, child := range body.Props().Objs(array) {
			identifyChild(body, array, child)
		}
	}
	return id, body, nil
}

// Dump returns every resource as a JSON array in order of ID. A group appears
// only if it is empty or has tags, since Load infers the others.
func (c *Cloud) Dump() ([]byte, error) {
	keys := slices.Sorted(maps.Keys(c.resources))
	var items [][]byte
	for _, key := range keys {
		r := c.resources[key]
		if r.ID.Type == arm.ResourceGroups && len(r.Accepted.Doc.Obj("tags")) == 0 {
			if at, _ := slices.BinarySearch(keys, key+"/"); at < len(keys) && strings.HasPrefix(keys[at], key+"/") {
				continue
			}
		}
		items = append(items, c.expand(r, Dumped).JSON())
	}
	var out bytes.Buffer
	err := json.Indent(&out, slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]\n")), "", " ")
	return out.Bytes(), err
}
