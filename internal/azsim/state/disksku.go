package state

import "strings"

const (
	iopsField = "diskIOPSReadWrite"
	mbpsField = "diskMBpsReadWrite"
)

// diskSKU is what a kind of disk allows. The zero value is an unknown one.
type diskSKU struct {
	maxGiB, maxShares int
	// steps give the performance of a disk whose owner chose none.
	steps []performanceStep
	// iops and mbps bound what an owner can choose, and are zero if it cannot.
	iops, mbps [2]int
}

type performanceStep struct{ upToGiB, iops, mbps int }

var (
	standardDisk = diskSKU{maxGiB: 32767, maxShares: 1, steps: []performanceStep{{4096, 500, 60}, {8192, 1300, 300}, {32767, 2000, 500}}}
	standardSSD  = diskSKU{maxGiB: 32767, maxShares: 10, steps: []performanceStep{{4096, 500, 100}, {8192, 2000, 400}, {16384, 4000, 600}, {32767, 6000, 750}}}
	premiumSSD   = diskSKU{maxGiB: 32767, maxShares: 10, steps: []performanceStep{
		{32, 120, 25}, {64, 240, 50}, {128, 500, 100}, {256, 1100, 125}, {512, 2300, 150}, {1024, 5000, 200},
		{4096, 7500, 250}, {8192, 16_000, 500}, {16384, 18_000, 750}, {32767, 20_000, 900},
	}}

	diskSKUs = map[string]diskSKU{
		"standard_lrs": standardDisk, "standardssd_lrs": standardSSD, "standardssd_zrs": standardSSD, "premium_lrs": premiumSSD, "premium_zrs": premiumSSD,
		"premiumv2_lrs": {maxGiB: 65536, maxShares: 15, steps: []performanceStep{{65536, 3000, 125}}, iops: [2]int{3000, 80_000}, mbps: [2]int{125, 1200}},
		"ultrassd_lrs":  {maxGiB: 65536, maxShares: 15, steps: []performanceStep{{65536, 500, 100}}, iops: [2]int{100, 400_000}, mbps: [2]int{1, 10_000}},
	}
)

func skuOf(disk doc) diskSKU { return skuNamed(disk.Str("sku", "name")) }

func skuNamed(name string) diskSKU { return diskSKUs[strings.ToLower(name)] }

func (s diskSKU) tunable() bool { return s.iops[1] > 0 }

func (s diskSKU) performance(sizeGiB int) (iops, mbps int) {
	for _, step := range s.steps {
		if sizeGiB <= step.upToGiB {
			return step.iops, step.mbps
		}
	}
	return 0, 0
}

func zoneRedundant(disk doc) bool {
	return strings.HasSuffix(strings.ToLower(disk.Str("sku", "name")), "_zrs")
}

// tierOf gives the tier of a disk's, snapshot's or storage account's SKU.
func tierOf(sku string) string {
	for _, tier := range []string{"Premium", "Ultra"} {
		if strings.HasPrefix(strings.ToLower(sku), strings.ToLower(tier)) {
			return tier
		}
	}
	return "Standard"
}
