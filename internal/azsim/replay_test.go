package azsim_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
)

// referenceData returns a folder of data that is kept beside the repository, not in it.
func referenceData(t *testing.T, folder string) string {
	t.Helper()
	path := filepath.Join("..", "..", "..", "shared", folder)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("the reference data is not in the repository, and %s is absent", path)
	}
	return path
}

// difference is a known way in which the simulator's answers differ from Azure's.
type difference struct {
	matches *regexp.Regexp // against "<method> <recording> <what differs>"
	reason  string
}

var deliberateDifferences = []difference{
	{
		regexp.MustCompile(`lacks \.tags(\.createdAt)?$`),
		"The recording subscription adds a tag to new groups that no request sends.",
	},
	{
		regexp.MustCompile(`lacks .*\.(windowsConfiguration|osName|osVersion|vmAgent|hyperVGeneration|imageReference\.exactVersion)\b`),
		"These come from the guest image, and no guest runs.",
	},
	{
		regexp.MustCompile(`scale-set.* lacks .*\.osDisk\b|lacks .*\.disks\b`),
		"A scale set's OS disk stays as it was sent, and an instance view lists no disks.",
	},
	{
		regexp.MustCompile(`^DELETE network-interfaces has status 202, not 200$`),
		"Azure once answered a NIC's delete with 200 and an operation; every other recorded delete gives 202.",
	},
}

type recordedCall struct {
	Method         string            `json:"method"`
	URL            string            `json:"url"`
	RequestHeaders map[string]string `json:"requestHeaders"`
	RequestBody    json.RawMessage   `json:"requestBody"`
	Status         int               `json:"status"`
	Headers        map[string]string `json:"headers"`
	ResponseBody   json.RawMessage   `json:"responseBody"`
}

func TestReplayOfRecordedAzureTraffic(t *testing.T) {
	folder := referenceData(t, "azure/recorded")
	used := map[string]int{}
	total := 0
	for _, name := range []string{
		"load-balancers", "backend-pools", "public-ips", "network-security-groups", "network-interfaces", "subnets",
		"virtual-machines", "scale-sets", "scale-set-vms", "disks", "snapshots", "storage-accounts", "file-shares",
	} {
		data, err := os.ReadFile(filepath.Join(folder, name+".json"))
		if err != nil {
			t.Fatal(err)
		}
		var calls []recordedCall
		if err := json.Unmarshal(data, &calls); err != nil {
			t.Fatal(err)
		}
		total += len(calls)
		r := startEmpty(t, azsim.Options{})
		operation := ""
		for i, call := range calls {
			got := r.replay(call, operation)
			if link := cmp.Or(got.header.Get("Azure-AsyncOperation"), got.header.Get("Location")); link != "" {
				operation = link
			}
			// The one difference that is undone here, so that the rest of each endpoint is still compared.
			got.raw = bytes.ReplaceAll(got.raw, []byte(r.StorageSuffix()), []byte("core.windows.net"))
			for _, found := range compare(call, got) {
				text := call.Method + " " + name + " " + found
				if at := slices.IndexFunc(deliberateDifferences, func(d difference) bool { return d.matches.MatchString(text) }); at >= 0 {
					used[deliberateDifferences[at].reason]++
				} else {
					t.Errorf("call %d, %s: %s", i, call.URL, text)
				}
			}
		}
	}
	t.Logf("replayed %d calls", total)
	for _, d := range deliberateDifferences {
		if t.Logf("%3d differences: %s", used[d.reason], d.reason); used[d.reason] == 0 {
			t.Errorf("no longer a difference, so remove it: %s", d.reason)
		}
	}
}

// replay sends a recorded request. Operation IDs are the server's, so a poll goes to the last operation.
func (r *rig) replay(call recordedCall, operation string) answer {
	r.t.Helper()
	target := strings.TrimPrefix(call.URL, "https://management.azure.com")
	if strings.Contains(strings.ToLower(target), "operations/") {
		target = operation
	}
	var headers []string
	for name, value := range call.RequestHeaders {
		headers = append(headers, name, value)
	}
	body, _ := jsondoc.Parse(call.RequestBody)
	return r.do(call.Method, target, body, headers...)
}

// compare lists how an answer differs in status, headers, shape and telling values.
func compare(want recordedCall, got answer) []string {
	var found []string
	if got.status != want.Status {
		found = append(found, fmt.Sprintf("has status %d, not %d", got.status, want.Status))
	}
	for _, name := range []string{
		"Azure-Asyncoperation", "Location", "Etag", "X-Ms-Failure-Cause", "Content-Type",
	} {
		if (got.header.Get(name) == "") != (want.Headers[name] == "") {
			found = append(found, fmt.Sprintf("has header %s %q, not %q", name, got.header.Get(name), want.Headers[name]))
		}
	}
	for name := range want.Headers {
		if strings.HasPrefix(name, "X-Ms-Ratelimit") && got.header.Get(name) == "" {
			found = append(found, "lacks header "+name)
		}
	}
	wanted, has := shapeOf(want.ResponseBody), shapeOf(got.raw)
	for _, path := range slices.Sorted(maps.Keys(wanted)) {
		if value, present := has[path]; !present {
			found = append(found, "lacks "+path)
		} else if value != wanted[path] {
			found = append(found, fmt.Sprintf("has %s %s, not %s", path, value, wanted[path]))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(has)) {
		if _, present := wanted[path]; !present {
			found = append(found, "adds "+path)
		}
	}
	return found
}

// Values that Azure picks freely, or that the recording scrubbed, are compared by type alone.
var freeValue = regexp.MustCompile(`\.(resourceGuid|vmId|uniqueId|placementGroupId|ipAddress|internalDomainNameSuffix|message|timeCreated|startTime|endTime|time)$|^\.name$` +
	`|\.(sourceUniqueId|creationTime|keyCreationTime\.key[12]|keys\[\d\]\.value|lastEnabledTime|lastModifiedTime|accessTierChangeTime)$`)

// shapeOf maps each path in a JSON text to its value, or to its type where the value is free.
func shapeOf(data []byte) map[string]string {
	shape := map[string]string{}
	var visit func(path string, value any)
	visit = func(path string, value any) {
		switch v := value.(type) {
		case nil:
		case map[string]any:
			shape[path] = "object"
			for key, item := range v {
				visit(path+"."+key, item)
			}
		case []any:
			shape[path] = fmt.Sprint("array of ", len(v))
			for i, item := range v {
				visit(fmt.Sprintf("%s[%d]", path, i), item)
			}
		default:
			if shape[path] = fmt.Sprint(v); freeValue.MatchString(path) || strings.HasPrefix(shape[path], `W/"`) || strings.HasPrefix(shape[path], `"0x`) {
				shape[path] = fmt.Sprintf("%T", v)
			} else if strings.HasSuffix(path, ".id") {
				shape[path] = strings.ToLower(shape[path])
			}
		}
	}
	var value any
	_ = json.Unmarshal(data, &value) // An empty body has an empty shape.
	visit("", value)
	return shape
}
