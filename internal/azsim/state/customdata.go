package state

import "encoding/base64"

// customDataField is the property in which a machine or scale set keeps its custom data. Only a dump shows it.
const customDataField = "simulatedCustomData"

// CustomData returns what a machine was made with, decoded.
func CustomData(machine doc) []byte {
	data, _ := base64.StdEncoding.DecodeString(machine.Props().Str(customDataField)) // A write has checked it.
	return data
}
