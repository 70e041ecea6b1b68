package spec

import (
	"encoding/json"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestKubernetesCanReadEveryObjectThatIsAccepted(t *testing.T) {
	for _, text := range []string{"kind: Pod", " {kind: Pod}", `{"kind": "Pod"}`, "// why\n{\"kind\": \"Pod\",}"} {
		for _, s := range []syntax{yamlObject, pod} {
			used, err := s.check(text)
			var got struct{ Kind string }
			if converted, _ := yaml.ToJSON([]byte(used)); err != nil || json.Unmarshal(converted, &got) != nil || got.Kind != "Pod" {
				t.Errorf("%q becomes %q, %v", text, used, err)
			}
		}
	}
}
