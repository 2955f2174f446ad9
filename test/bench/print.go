package main

import (
	"bytes"
	"fmt"
	"html"
	"strings"
)

func seconds(r run) string {
	if r.Failed {
		return fmt.Sprintf("%.2f s, with errors", r.Seconds)
	}
	return fmt.Sprintf("%.2f s", r.Seconds)
}

func printSyncs(title string, results []syncs) {
	fmt.Printf("\n| %s | first sync | requests | again | requests | writes | peak MiB |\n|---|---|---|---|---|---|---|\n", title)
	for _, r := range results {
		if fmt.Printf("| %s | %s | %d |", r.Name, seconds(r.First), r.First.Requests); r.Again.Requests == 0 {
			fmt.Println(" | | | |")
			continue
		}
		fmt.Printf(" %s | %d | %d | %.0f |\n", seconds(r.Again), r.Again.Requests, r.Again.Writes, max(r.First.MiB, r.Again.MiB))
	}
}

func printDaemons(results ...resting) {
	fmt.Print("\n| the daemon | a saved file | drift | reads a minute | writes a minute | CPU a minute | MiB at rest | peak MiB |\n|---|---|---|---|---|---|---|---|\n")
	for _, r := range results {
		fmt.Printf("| %s | %.0f ms | %.0f ms | %.1f | %.1f | %.3f s | %.0f | %.0f |\n", r.Name, r.SaveMS, r.DriftMS, r.Requests, r.Writes, r.CPUSeconds, r.MiB, r.PeakMiB)
	}
}

// chart draws two bars for each tool. One that is far longer than the rest is cut short.
func chart(results []syncs) []byte {
	const left, span, rowHeight, top = 340, 360, 44, 40
	scale := 0.0
	for _, r := range results {
		scale = max(scale, r.First.Seconds)
	}
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="800" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="10" y="22" font-weight="bold">Seconds for 1,000 objects</text>
<text x="%d" y="22" fill="#1f6fb2">■ first sync</text><text x="%d" y="22" fill="#c8601a">■ again, unchanged</text>
`, top+rowHeight*len(results), left, left+110)
	for i, r := range results {
		y := top + rowHeight*i
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+20, html.EscapeString(strings.ReplaceAll(r.Name, "`", "")))
		for j, value := range []float64{r.First.Seconds, r.Again.Seconds} {
			width, note := span*min(value/scale, 1), ""
			if value > scale {
				note = " (cut)"
			}
			if value > 0 {
				fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/><text x="%.0f" y="%d">%.2f%s</text>`+"\n",
					left, y+17*j, width, []string{"#1f6fb2", "#c8601a"}[j], left+width+6, y+17*j+12, value, note)
			}
		}
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
