{{- if ne (empty .Values.webhook.url) (empty .Values.webhook.secretName) }}
{{- fail "set both webhook.url and webhook.secretName, or neither; every post is signed" }}
{{- end }}
{{- $flags := dict
  "namespaces" (join "," .Values.namespaces)
  "job-image" (.Values.job.image | default (include "operator.image" .))
  "job-pod" (toJson .Values.job.pod)
  "job-timeout" .Values.job.timeout
  "settle" .Values.job.settle
  "retry-after" .Values.job.retryAfter
  "kubeconfig-validity" .Values.kubeconfigValidity
  "lease-namespace" .Release.Namespace
  "webhook-url" .Values.webhook.url
  "webhook-key-file" (ternary "" "/webhook/key" (empty .Values.webhook.url))
  "v" (toJson .Values.logVerbosity)
-}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lazuli-operator
  namespace: {{ toJson .Release.Namespace }}
  labels:
    {{- include "operator.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "operator.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "operator.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: lazuli-operator
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toJson . }}
        {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "operator.image" . | toJson }}
          imagePullPolicy: {{ toJson .Values.image.pullPolicy }}
          command: [lazuli, operator]
          args:
            {{- /* The kubelet would expand $(NAME). */}}
            {{- range $name, $value := $flags }}
            {{- if $value }}
            - {{ printf "--%s=%s" $name $value | replace "$" "$$" | toJson }}
            {{- end }}
            {{- end }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          {{- with .Values.webhook.secretName }}
          volumeMounts:
            - {name: webhook, mountPath: /webhook, readOnly: true}
      volumes:
        - name: webhook
          secret: {secretName: {{ toJson . }}, items: [{key: key, path: key}]}
          {{- end }}
