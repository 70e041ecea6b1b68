package node

import "github.com/lazuli-k8s/lazuli/internal/provision/task"

// logrotate copies and truncates, since no program here opens its log again on a signal.
// The kubelet rotates the logs of containers itself.
func logrotate(m *machine) {
	if !*m.node.Logrotate {
		return
	}
	m.add(
		task.File{Path: "/etc/logrotate.d/lazuli", Content: heading + lines(
			logDir+"/*.log "+logDir+"/audit/audit.log {",
			"\tdaily", "\tmaxsize 100M", "\trotate 7", "\tcompress", "\tcopytruncate", "\tmissingok", "\tnotifempty",
			"}",
		)},
		// Older releases run it from cron.
		task.Unit{Name: "logrotate.timer", System: true, Optional: true},
	)
}
