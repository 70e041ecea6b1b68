package state

import (
	"encoding/base64"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

const (
	// customDataField is the property in which a machine or scale set keeps its custom data. Only a dump shows it.
	customDataField = "simulatedCustomData"
	// maxEncodedData is 65,535 bytes in base64.
	maxEncodedData = 87_380
)

// CustomData returns what a machine was made with, decoded.
func CustomData(machine doc) []byte {
	data, _ := base64.StdEncoding.DecodeString(machine.Props().Str(customDataField)) // A write has checked it.
	return data
}

// fillCustomData moves the custom data of an OS profile out of sight. Omitting it changes nothing.
func (w *write) fillCustomData(profile doc) {
	props := w.body.Props()
	props.Keep(w.old.Props(), customDataField)
	if data := profile.Str("customData"); data != "" {
		props[customDataField] = data
	}
}

func checkEncodedData(target, data string) *arm.Error {
	if _, err := base64.StdEncoding.DecodeString(data); err != nil || len(data) > maxEncodedData {
		return invalidParameter(target, "The value of %s must be in Base64 encoding and have at most %d characters. It has %d.", target, maxEncodedData, len(data))
	}
	return nil
}

// hideData takes out of a machine's or scale set's answer what Azure does not return. profile holds its userData.
func hideData(out, profile doc, form Form) {
	if form != Dumped {
		out.Props().Delete(customDataField, outdatedField)
	}
	if form != Dumped && form != Exact && form != WithUserData {
		profile.Delete("userData")
	}
}
