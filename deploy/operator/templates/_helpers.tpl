{{- define "operator.labels" -}}
app.kubernetes.io/name: lazuli-operator
{{- end }}

{{- define "operator.image" -}}
{{- $image := .Values.image }}
{{- $repository := required "image.repository is not set, and no image is published; build and push one as docs/install.md says, and pass --set image.repository=REGISTRY/lazuli" $image.repository }}
{{- $tag := $image.tag | default .Chart.AppVersion }}
{{- $repository }}:{{ if kindIs "string" $tag }}{{ $tag }}{{ else }}{{ toJson $tag }}{{ end }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* Takes the root, a name, a namespace or "" for the whole cluster, and rules. */}}
{{- define "operator.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (include "operator.labels" . | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: lazuli-operator, namespace: {{ toJson .root.Release.Namespace }}}
{{- end }}

{{/* Without escalate and bind, it can give a Job no right that it lacks itself. */}}
{{- define "operator.clusterRules" -}}
- {apiGroups: [cluster.lazuli.io], resources: [clusters], verbs: [get, list, watch, patch]}
- {apiGroups: [cluster.lazuli.io], resources: [clusters/status], verbs: [update]}
- {apiGroups: [cluster.lazuli.io], resources: [instancegroups], verbs: [list, watch]}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [get, list, watch, create, delete]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{/* A namespace that is deleted takes the operator's Role with it. These let it say so on the Clusters there. */}}
{{- define "operator.statusRules" -}}
- {apiGroups: [cluster.lazuli.io], resources: [clusters], verbs: [get]}
- {apiGroups: [cluster.lazuli.io], resources: [clusters/status], verbs: [update]}
{{- end }}

{{- define "operator.leaseRules" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [lazuli-operator], verbs: [get, update]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end }}
