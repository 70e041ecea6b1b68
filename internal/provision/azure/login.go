package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/lazuli-k8s/lazuli/internal/identity"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/version"
	"github.com/lazuli-k8s/lazuli/pkg/provider/config"
	"github.com/lazuli-k8s/lazuli/pkg/retry"
)

// logIn takes a nil transport for the usual one.
func logIn(ctx context.Context, azure *spec.Azure, transport policy.Transporter) (*client, error) {
	// Even an empty config takes a login from AZURE_CLIENT_SECRET or AZURE_FEDERATED_TOKEN_FILE.
	login, err := config.ParseLogin(strings.NewReader(cmp.Or(azure.Login.Text(), "{}")))
	if err != nil {
		return nil, fmt.Errorf("spec.azure.login: %w", err)
	}
	if login.IsAzureStack() {
		return nil, errors.New("spec.azure.login: clusters cannot be made on Azure Stack Hub, which lacks Standard load balancers and managed identities; list its VMs as hosts")
	}
	options := identity.Options{Transport: transport}
	cloud, err := identity.ResolveCloud(ctx, login, options)
	if err != nil {
		return nil, fmt.Errorf("spec.azure.login: %w", err)
	}
	var credential azcore.TokenCredential
	if login.LoginMethod() == config.LoginNone {
		credential, err = newCommandLineLogin(login.TenantID)
	} else {
		credential, err = identity.NewCredential(login, cloud, options)
	}
	if err != nil {
		return nil, fmt.Errorf("spec.azure.login: %w", err)
	}

	if transport == nil {
		transport = identity.NewTransport()
	}
	c := &client{retries: retry.NewPolicy(retry.Options{}), cloud: cloud, login: login, transport: transport}
	c.manager, err = azarm.NewClient("lazuli", "v0.0.0", credential, &azarm.ClientOptions{DisableRPRegistration: true, ClientOptions: policy.ClientOptions{
		Cloud: cloud.Configuration(), Transport: transport,
		// retry.Policy is the only layer that retries.
		Retry:           policy.RetryOptions{MaxRetries: -1},
		Telemetry:       policy.TelemetryOptions{Disabled: true},
		PerCallPolicies: []policy.Policy{userAgent(cmp.Or(login.UserAgent, "lazuli/"+version.Release())), c.retries},
	}})
	return c, err
}

type userAgent string

func (u userAgent) Do(req *policy.Request) (*http.Response, error) {
	req.Raw().Header.Set("User-Agent", string(u))
	return req.Next()
}

// commandLineLogin is the Azure CLI's, with advice for those who have none.
type commandLineLogin struct{ azcore.TokenCredential }

func newCommandLineLogin(tenant string) (azcore.TokenCredential, error) {
	credential, err := azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{TenantID: tenant})
	return commandLineLogin{credential}, err
}

func (l commandLineLogin) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := l.TokenCredential.GetToken(ctx, options)
	if err != nil {
		err = fmt.Errorf("%w; run az login, set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or give spec.azure.login", err)
	}
	return token, err
}
