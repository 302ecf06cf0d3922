{{- range $key, $worker := include "slipstream.models" . | fromJson }}
{{- $flags := dict "name" $worker.name "drain-timeout" $worker.drainSeconds }}
{{- include "slipstream.modelRole" (dict "root" $ "component" "worker" "key" $key "settings" $worker "flags" $flags) }}
{{- with $worker.draft }}
{{- $flags := dict "for" $worker.name }}
{{- include "slipstream.modelRole" (dict "root" $ "component" "draft-worker" "key" $key "settings" . "flags" $flags) }}
{{- end }}
{{- end }}
