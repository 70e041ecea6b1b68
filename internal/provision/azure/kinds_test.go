package azure

import (
	"context"
	"errors"
	"net/http"
	"testing"

	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/authorization/armauthorization/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/dns/armdns"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/msi/armmsi"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/privatedns/armprivatedns"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources/v3"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage/v2"
)

// requestLog sends nothing.
type requestLog struct{ requests []*http.Request }

func (l *requestLog) Do(req *http.Request) (*http.Response, error) {
	l.requests = append(l.requests, req)
	return nil, context.Canceled
}

// A model sent under another API version than its own loses fields, so a new SDK must fail this test.
func TestAPIVersionsAreTheSDKs(t *testing.T) {
	ctx, log, login := t.Context(), &requestLog{}, &fake.TokenCredential{}
	options := &azarm.ClientOptions{ClientOptions: policy.ClientOptions{Transport: log, Retry: policy.RetryOptions{MaxRetries: -1}}}
	nics, err1 := armnetwork.NewInterfacesClient("s", login, options)
	vms, err2 := armcompute.NewVirtualMachinesClient("s", login, options)
	disk, err3 := armcompute.NewDisksClient("s", login, options)
	accounts, err4 := armstorage.NewAccountsClient("s", login, options)
	groups, err5 := armresources.NewResourceGroupsClient("s", login, options)
	users, err6 := armmsi.NewUserAssignedIdentitiesClient("s", login, options)
	roles, err7 := armauthorization.NewRoleDefinitionsClient(login, options)
	public, err8 := armdns.NewRecordSetsClient("s", login, options)
	private, err9 := armprivatedns.NewRecordSetsClient("s", login, options)
	must(t, errors.Join(err1, err2, err3, err4, err5, err6, err7, err8, err9))

	_, _ = nics.Get(ctx, "g", "n", nil)
	_, _ = nics.NewListVirtualMachineScaleSetNetworkInterfacesPager("g", "n", nil).NextPage(ctx)
	_, _ = vms.Get(ctx, "g", "n", nil)
	_, _ = disk.Get(ctx, "g", "n", nil)
	_, _ = accounts.GetProperties(ctx, "g", "n", nil)
	_, _ = groups.Get(ctx, "g", nil)
	_, _ = users.Get(ctx, "g", "n", nil)
	_, _ = roles.Get(ctx, "subscriptions/s/resourceGroups/g", "n", nil)
	_, _ = public.Get(ctx, "g", "z", "n", armdns.RecordTypeA, nil)
	_, _ = private.Get(ctx, "g", "z", armprivatedns.RecordTypeA, "n", nil)
	wantEqual(t, "requests", len(log.requests), 10)
	for _, req := range log.requests {
		wantEqual(t, req.URL.Path, kindOf(req.URL.Path).version, req.URL.Query().Get("api-version"))
	}
}
