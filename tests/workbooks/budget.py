"""A workbook as Excel saves one, with much that openpyxl drops, and ways to look inside one."""

import io
import posixpath
import re
from zipfile import ZipFile

import openpyxl
from lxml import etree

SCHEMAS = "http://schemas.openxmlformats.org"
OFFICE = "http://schemas.microsoft.com/office"
RELATIONS = f"{SCHEMAS}/officeDocument/2006/relationships"
MAIN = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{RELATIONS}"'
DRAWING = f'xmlns:a="{SCHEMAS}/drawingml/2006/main" xmlns:r="{RELATIONS}"'
CHART = f"{SCHEMAS}/drawingml/2006/chart"
X14 = f'xmlns:x14="{OFFICE}/spreadsheetml/2009/9/main" xmlns:xm="{OFFICE}/excel/2006/main"'
STRINGS = ["Item", "Units", "Price", "Total", "Bolt", "Nut", "Screw", "All"]
SALES, SUMMARY = "xl/worksheets/sheet1.xml", "xl/worksheets/sheet2.xml"


def _relations(*links):
    items = "".join(
        f'<Relationship Id="rId{n}" Target="{target}" '
        f'Type="{kind if "/" in kind else f"{RELATIONS}/{kind}"}"/>'
        for n, (kind, target) in enumerate(links, 1)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{items}</Relationships>'


def _anchor(top, bottom, body):
    corners = "".join(
        f"<xdr:{name}><xdr:col>{column}</xdr:col><xdr:colOff>0</xdr:colOff>"
        f"<xdr:row>{row}</xdr:row><xdr:rowOff>0</xdr:rowOff></xdr:{name}>"
        for name, column, row in (("from", 6, top), ("to", 11, bottom))
    )
    return f"<xdr:twoCellAnchor>{corners}{body}<xdr:clientData/></xdr:twoCellAnchor>"


def _sale(row, units, price, formula):
    return (
        f'<row r="{row}"><c r="A{row}" t="s"><v>{row + 2}</v></c>'
        f'<c r="B{row}"><v>{units}</v></c><c r="C{row}" s="2"><v>{price}</v></c>'
        f'<c r="D{row}" s="2">{formula}<v>{units * price}</v></c></row>'
    )


_HEADER = "".join(f'<c r="{c}1" s="1" t="s"><v>{n}</v></c>' for n, c in enumerate("ABCD"))
_BAR = "{00000000-0000-0000-0000-000000000001}"
_TEXT_BOX = """<xdr:sp><xdr:nvSpPr><xdr:cNvPr id="3" name="Box"/><xdr:cNvSpPr txBox="1"/>
</xdr:nvSpPr><xdr:spPr><a:prstGeom prst="rect"><a:avLst/></a:prstGeom></xdr:spPr>
<xdr:txBody><a:bodyPr/><a:p><a:r><a:t>Draft</a:t></a:r></a:p></xdr:txBody></xdr:sp>"""
_FRAME = f"""<xdr:graphicFrame><xdr:nvGraphicFramePr><xdr:cNvPr id="2" name="Chart"/>
<xdr:cNvGraphicFramePr/></xdr:nvGraphicFramePr><xdr:xfrm><a:off x="0" y="0"/><a:ext cx="0" cy="0"/>
</xdr:xfrm><a:graphic><a:graphicData uri="{CHART}"><c:chart xmlns:c="{CHART}" r:id="rId1"/>
</a:graphicData></a:graphic></xdr:graphicFrame>"""
_KINDS = {
    "xl/workbook.xml": "spreadsheetml.sheet.main",
    SALES: "spreadsheetml.worksheet",
    SUMMARY: "spreadsheetml.worksheet",
    "xl/styles.xml": "spreadsheetml.styles",
    "xl/sharedStrings.xml": "spreadsheetml.sharedStrings",
    "xl/calcChain.xml": "spreadsheetml.calcChain",
    "xl/tables/table1.xml": "spreadsheetml.table",
    "xl/drawings/drawing1.xml": "drawing",
    "xl/charts/chart1.xml": "drawingml.chart",
}
PARTS = {
    "[Content_Types].xml": f"""<Types xmlns="{SCHEMAS}/package/2006/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Default Extension="xml" ContentType="application/xml"/>
<Default Extension="bin" ContentType="application/vnd.ms-office.vbaProject"/>"""
    + "".join(
        f'<Override PartName="/{part}" '
        f'ContentType="application/vnd.openxmlformats-officedocument.{kind}+xml"/>'
        for part, kind in _KINDS.items()
    )
    + "</Types>",
    "_rels/.rels": _relations(("officeDocument", "xl/workbook.xml")),
    "xl/workbook.xml": f"""<workbook {MAIN}><bookViews><workbookView/></bookViews><sheets>
<sheet name="Sales" sheetId="1" r:id="rId1"/><sheet name="Summary" sheetId="2" r:id="rId2"/>
</sheets><definedNames><definedName name="Units">Sales!$B$2:$B$4</definedName>
<definedName name="_xlnm.Print_Area" localSheetId="0">Sales!$A$1:$D$5</definedName>
<definedName name="Grand" localSheetId="1">Summary!$A$1</definedName></definedNames>
<calcPr calcId="191029"/></workbook>""",
    "xl/_rels/workbook.xml.rels": _relations(
        ("worksheet", "worksheets/sheet1.xml"),
        ("worksheet", "worksheets/sheet2.xml"),
        ("styles", "styles.xml"),
        ("sharedStrings", "sharedStrings.xml"),
        ("calcChain", "calcChain.xml"),
    ),
    SALES: f"""<worksheet {MAIN} {X14}><dimension ref="A1:D7"/><sheetViews>
<sheetView tabSelected="1" workbookViewId="0">
<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>
<cols><col min="1" max="1" width="20" customWidth="1"/>
<col min="2" max="4" width="11" customWidth="1"/></cols><sheetData><row r="1">{_HEADER}</row>
{_sale(2, 2, 1.5, '<f t="shared" ref="D2:D4" si="0">B2*C2</f>')}
{_sale(3, 4, 0.5, '<f t="shared" si="0"/>')}{_sale(4, 10, 2.5, '<f t="shared" si="0"/>')}
<row r="5" ht="30" customHeight="1"><c r="A5" t="s"><v>7</v></c>
<c r="D5" s="2"><f>SUM(D2:D4)</f><v>30</v></c></row><row r="7"><c r="A7" t="s"><v>8</v></c></row>
</sheetData><mergeCells count="1"><mergeCell ref="A7:C7"/></mergeCells>
<conditionalFormatting sqref="A2:A4"><cfRule type="expression" dxfId="0" priority="1">
<formula>$B2&gt;3</formula></cfRule></conditionalFormatting><conditionalFormatting sqref="B2:B4">
<cfRule type="dataBar" priority="2"><dataBar><cfvo type="min"/><cfvo type="max"/>
<color rgb="FF638EC6"/></dataBar><extLst><ext uri="{{B025F937-C7B1-47D3-B67F-A62EFF666E3E}}">
<x14:id>{_BAR}</x14:id></ext></extLst></cfRule></conditionalFormatting>
<dataValidations count="1"><dataValidation type="whole" operator="greaterThan" sqref="B2:B4">
<formula1>0</formula1></dataValidation></dataValidations><drawing r:id="rId1"/>
<tableParts count="1"><tablePart r:id="rId2"/></tableParts><extLst>
<ext uri="{{78C0D931-6437-407d-A8EE-F0AAD7539E65}}"><x14:conditionalFormattings>
<x14:conditionalFormatting><x14:cfRule type="dataBar" id="{_BAR}"><x14:dataBar gradient="0">
<x14:cfvo type="autoMin"/><x14:cfvo type="autoMax"/></x14:dataBar></x14:cfRule>
<xm:sqref>B2:B4</xm:sqref></x14:conditionalFormatting></x14:conditionalFormattings></ext>
<ext uri="{{05C60535-1F16-4fd2-B633-F4F36F0B64E0}}"><x14:sparklineGroups><x14:sparklineGroup>
<x14:colorSeries rgb="FF376092"/><x14:sparklines><x14:sparkline><xm:f>Sales!B2:B4</xm:f>
<xm:sqref>B5</xm:sqref></x14:sparkline></x14:sparklines></x14:sparklineGroup></x14:sparklineGroups>
</ext></extLst></worksheet>""",
    "xl/worksheets/_rels/sheet1.xml.rels": _relations(
        ("drawing", "../drawings/drawing1.xml"), ("table", "../tables/table1.xml")
    ),
    SUMMARY: f"""<worksheet {MAIN}><sheetData><row r="1"><c r="A1"><f>Sales!D5</f><v>30</v></c>
<c r="B1"><f>SUM(Stock[Price])</f><v>4.5</v></c></row>
<row r="3"><c r="A3"><f t="array" ref="A3:A4">Sales!C3:C4*2</f><v>1</v></c></row>
<row r="4"><c r="A4"><v>5</v></c></row></sheetData></worksheet>""",
    "xl/styles.xml": f"""<styleSheet {MAIN}><numFmts count="1">
<numFmt numFmtId="170" formatCode="0.000"/></numFmts><fonts count="2">
<font><sz val="11"/><name val="Calibri"/></font><font><b/><sz val="11"/><name val="Calibri"/></font>
</fonts><fills count="2"><fill><patternFill patternType="none"/></fill>
<fill><patternFill patternType="gray125"/></fill></fills><borders count="1"><border/></borders>
<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>
<cellXfs count="3"><xf numFmtId="0" fontId="0" fillId="0" borderId="0" xfId="0"/>
<xf numFmtId="0" fontId="1" fillId="0" borderId="0" xfId="0"/>
<xf numFmtId="170" fontId="0" fillId="0" borderId="0" xfId="0"/></cellXfs>
<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>
<dxfs count="1"><dxf><font><i/></font></dxf></dxfs></styleSheet>""",
    "xl/sharedStrings.xml": f"<sst {MAIN}>"
    + "".join(f"<si><t>{text}</t></si>" for text in STRINGS)
    + "<si><r><t>In </t></r><r><rPr><b/></rPr><t>euros</t></r></si></sst>",
    "xl/calcChain.xml": f'<calcChain {MAIN}><c r="D2" i="1"/><c r="D5"/></calcChain>',
    "xl/tables/table1.xml": f"""<table {MAIN} id="1" name="Stock" displayName="Stock" ref="A1:D4">
<autoFilter ref="A1:D4"/><tableColumns count="4">"""
    + "".join(f'<tableColumn id="{n}" name="{name}"/>' for n, name in enumerate(STRINGS[:4], 1))
    + "</tableColumns></table>",
    "xl/drawings/drawing1.xml": f"""<xdr:wsDr {DRAWING}
xmlns:xdr="{SCHEMAS}/drawingml/2006/spreadsheetDrawing">
{_anchor(8, 20, _FRAME)}{_anchor(22, 25, _TEXT_BOX)}</xdr:wsDr>""",
    "xl/drawings/_rels/drawing1.xml.rels": _relations(("chart", "../charts/chart1.xml")),
    "xl/charts/chart1.xml": f"""<c:chartSpace xmlns:c="{CHART}" {DRAWING}><c:chart><c:plotArea>
<c:pieChart><c:varyColors val="1"/><c:ser><c:idx val="0"/><c:order val="0"/><c:val><c:numRef>
<c:f>Sales!$D$2:$D$4</c:f></c:numRef></c:val></c:ser></c:pieChart></c:plotArea></c:chart>
<c:spPr><a:solidFill><a:srgbClr val="ABCDEF"/></a:solidFill></c:spPr></c:chartSpace>""",
}


def zipped(parts):
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(">\n", ">") if isinstance(part, str) else part)
    return content.getvalue()


def parts_of(content):
    with ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def load(content, **options):
    return openpyxl.load_workbook(io.BytesIO(content), **options)


def find(content, part, path):
    """XPath without namespaces."""
    text = re.sub(rb'\sxmlns(:\w+)?="[^"]*"', b"", parts_of(content)[part])
    return etree.fromstring(re.sub(rb"(</?|\s)\w+:(?=\w)", rb"\1", text)).xpath(path)


def assert_sound(content):
    """Each part parses and has a type, and each link between parts leads somewhere."""
    parts = parts_of(content)
    named = {name[1:] for name in find(content, "[Content_Types].xml", "//@PartName")}
    suffixes = find(content, "[Content_Types].xml", "//@Extension")
    assert named <= parts.keys() and "docProps/lineage.xml" not in parts
    for name, part in parts.items():
        assert name in named or name.rpartition(".")[2] in suffixes or name.endswith("/"), name
        folder, file = posixpath.split(name)
        if name.endswith(".rels"):
            for target in find(content, name, "*[not(@TargetMode)]/@Target"):
                assert posixpath.normpath(posixpath.join("/", folder, "..", target))[1:] in parts
        elif name.endswith(".xml"):
            used = etree.fromstring(part).xpath("//@r:id|//@r:embed", namespaces={"r": RELATIONS})
            if used := set(used) - {""}:
                assert used <= set(find(content, f"{folder}/_rels/{file}.rels", "//@Id")), name


BUDGET = zipped(PARTS)
WITH_MACROS = zipped(
    PARTS
    | {
        "xl/vbaProject.bin": b"macros",
        "[Content_Types].xml": PARTS["[Content_Types].xml"].replace(
            "openxmlformats-officedocument.spreadsheetml.sheet.", "ms-excel.sheet.macroEnabled."
        ),
        "xl/_rels/workbook.xml.rels": PARTS["xl/_rels/workbook.xml.rels"].replace(
            "</Rel",
            f'<Relationship Id="v" Type="{OFFICE}/2006/relationships/vbaProject" '
            'Target="vbaProject.bin"/></Rel',
        ),
    }
)
