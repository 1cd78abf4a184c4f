"""What the server does while the user reads and types."""

from lsprotocol import types

from profine_ls.errors import ProfineError
from profine_ls.lsp import actions
from profine_ls.lsp.commands import PROFILE
from profine_ls.lsp.documents import View
from profine_ls.lsp.edits import workspace_edit
from profine_ls.lsp.server import Server
from profine_ls.report import markdown
from profine_ls.source.writing import require_unchanged

_DocumentEvent = (
    types.DidOpenTextDocumentParams
    | types.DidChangeTextDocumentParams
    | types.DidSaveTextDocumentParams
)


def register(server: Server) -> None:
    quick_fixes = types.CodeActionOptions(actions.KINDS, resolve_provider=True)
    server.feature(types.INITIALIZE)(initialize)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(document_loaded)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(document_changed)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(document_loaded)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(document_closed)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(files_changed)
    server.feature(types.TEXT_DOCUMENT_HOVER)(hover)
    server.feature(types.TEXT_DOCUMENT_CODE_LENS)(code_lenses)
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, quick_fixes)(code_actions)
    server.feature(types.CODE_ACTION_RESOLVE)(resolve_action)


def initialize(ls: Server, params: types.InitializeParams) -> None:
    if isinstance(params.initialization_options, dict):
        ls.initial_settings = params.initialization_options


def document_changed(ls: Server, params: _DocumentEvent) -> None:
    ls.refresh_soon(params.text_document.uri)


def document_loaded(ls: Server, params: _DocumentEvent) -> None:
    ls.reload(params.text_document.uri)


def document_closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.forget(params.text_document.uri)
    ls.reload()


def files_changed(ls: Server, params: types.DidChangeWatchedFilesParams) -> None:
    ls.reload()


async def hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    if (inspected := await ls.inspect(params.text_document.uri)) is None:
        return None
    inspection, line = inspected[1], params.position.line + 1
    if inspection.profile is None or line not in inspection.line_costs:
        return None
    text = markdown.line_cost(inspection.line_costs[line], inspection.profile)
    where = ls.columns.range(inspection.source, inspection.source.line_span(line))
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text), where)


async def code_lenses(ls: Server, params: types.CodeLensParams) -> list[types.CodeLens]:
    uri = params.text_document.uri
    if (inspected := await ls.inspect(uri)) is None:
        return []
    source, command = inspected[1].source, types.Command("Profile", PROFILE, arguments=[uri])
    return [
        types.CodeLens(ls.columns.range(source, source.line_span(line)), command)
        for line in inspected[1].launch_lines
    ]


async def code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    lines = range(params.range.start.line + 1, params.range.end.line + 2)
    view, offers = await _offers(ls, params.text_document.uri, lines)
    offers = [offer for offer in offers if actions.is_wanted(offer, params.context.only)]
    documents = ls.client_capabilities.text_document
    support = documents and documents.code_action and documents.code_action.resolve_support
    if view is None or (support and "edit" in support.properties):
        return [offer.action for offer in offers]
    complete = []
    for offer in offers:
        try:
            complete.append(await _with_edit(ls, view, offer))
        except ProfineError as error:
            ls.log(str(error))
    return complete


async def resolve_action(ls: Server, action: types.CodeAction) -> types.CodeAction:
    try:
        match action.data:
            case {"uri": str(uri), "start": [int(line), _]}:
                view, offers = await _offers(ls, uri, range(line, line + 1))
                for offer in offers:
                    if view is not None and offer.action.data == action.data:
                        resolved = await _with_edit(ls, view, offer)
                        if ls.view(uri).open_files == view.open_files:
                            return resolved
        raise ProfineError("The code changed after this fix was offered. Ask for it again.")
    except ProfineError as error:
        ls.say(str(error), types.MessageType.Warning)
        return action


async def _offers(ls: Server, uri: str, lines: range) -> tuple[View | None, list[actions.Offer]]:
    if (inspected := await ls.inspect(uri)) is None:
        return None, []
    view, inspection = inspected
    return view, await ls.analyse(lambda: list(actions.offers(view, inspection, lines, ls.columns)))


async def _with_edit(ls: Server, view: View, offer: actions.Offer) -> types.CodeAction:
    edited = await ls.analyse(offer.edit)
    try:
        require_unchanged(view.context.project, offer.originals(edited))
    except ProfineError:
        ls.reload()
        raise
    offer.action.edit = workspace_edit(view, edited, ls.columns, ls.client_capabilities)
    return offer.action
